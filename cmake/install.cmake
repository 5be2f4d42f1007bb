if(SKBUILD)
  # A wheel's launcher finds the user's torch, and checks that it is the one named here.
  set_target_properties(jostle PROPERTIES INSTALL_RPATH "")
  install(TARGETS jostle DESTINATION jostle/bin)
  file(WRITE ${CMAKE_BINARY_DIR}/torch-version ${torch_version})
  install(FILES ${CMAKE_BINARY_DIR}/torch-version DESTINATION jostle/bin)
  return()
endif()

set_target_properties(jostle PROPERTIES INSTALL_RPATH
                      "${torch_dir}/lib;${site_dir}/nvidia/cu13/lib;${site_dir}/nvidia/cudnn/lib")
install(TARGETS jostle)
install(TARGETS jostle_client EXPORT jostle)
install(DIRECTORY client/jostle TYPE INCLUDE)
install(EXPORT jostle NAMESPACE jostle:: FILE jostle-config.cmake DESTINATION lib/cmake/jostle)
install(FILES examples/jostle.service docs/openapi.yaml DESTINATION share/jostle)
