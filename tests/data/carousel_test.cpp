#include "data/carousel.h"

#include <random>

#include "tests/harness.h"

namespace jostle::test {

TEST_CASE("riders on the carousel share uploads, and never lose a batch in use") {
  constexpr size_t kRiders = 16;
  constexpr int kBatches = 10;
  std::mt19937 random(1);
  Carousel carousel;
  std::array<uint64_t, Carousel::kSlots> slots{};
  struct Rider {
    uint64_t ticket = 0;
    int left = 0;
  };
  std::array<Rider, kRiders> riders{};
  uint64_t uploads = 0;
  uint64_t uses = 0;
  uint64_t overwritten = 0;
  for (int step = 0; step < 100'000; ++step) {
    if (carousel.can_load()) {
      const uint64_t ticket = carousel.take_ticket_to_load();
      slots[ticket % Carousel::kSlots] = ticket;
      ++uploads;
    }
    Rider& rider = riders[random() % kRiders];
    if (rider.left == 0) {
      rider = {carousel.board(), kBatches};
    } else if (carousel.is_loaded(rider.ticket)) {
      overwritten += slots[rider.ticket % Carousel::kSlots] != rider.ticket ? 1 : 0;
      carousel.pass(rider.ticket++, --rider.left == 0);
      ++uses;
    }
  }
  CHECK(overwritten == 0);
  CHECK(uploads > 100);
  CHECK(uses > uploads * (kRiders - 2));
}

}  // namespace jostle::test
