// Puts a text file into the program, as the C string `name`.
#pragma once

#define JOSTLE_EMBED(name, path)                                                      \
  asm(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection"); \
  extern "C" __attribute__((visibility("hidden"))) const char name[];  // NOLINT
