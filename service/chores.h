#pragma once

#include <caf/event_based_actor.hpp>

#include "actors/requests.h"

namespace jostle {

struct DoChore {};

// Runs blocking work on a thread of its own, so that `self` goes on answering. `then` runs back on
// self, with the result or the error.
template <class Self, class Work, class Then>
void run_chore(Self* self, Work work, Then then) {
  using Result = decltype(work());
  const auto result = std::make_shared<Result>();
  // CAF dereferences a null pointer when it spawns a function without arguments.
  const caf::actor clerk = self->template spawn<caf::detached>(
      [result](caf::event_based_actor* own, const Work& task) -> caf::behavior {
        return {[=](DoChore) {
          own->quit();
          return acknowledged([&] { *result = task(); });
        }};
      },
      std::move(work));
  self->request(clerk, caf::infinite, DoChore{})
      .then([=](caf::ok_atom) mutable { then(caf::expected<Result>(std::move(*result))); },
            [=](caf::error& error) mutable { then(caf::expected<Result>(std::move(error))); });
}

template <class Promise, class Result>
void settle(Promise& promise, caf::expected<Result> result) {
  if (result) {
    promise.deliver(std::move(*result));
  } else {
    promise.deliver(std::move(result.error()));
  }
}

}  // namespace jostle

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::DoChore)
