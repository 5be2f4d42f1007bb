#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include "support/log.h"

int main(int argc, char** argv) {
  jostle::silence_log();
  return doctest::Context(argc, argv).run();
}
