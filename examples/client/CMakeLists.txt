cmake_minimum_required(VERSION 3.20)
project(jostle_client_example CXX)

find_package(jostle CONFIG REQUIRED)
add_executable(client client.cpp)
target_link_libraries(client PRIVATE jostle::client)
