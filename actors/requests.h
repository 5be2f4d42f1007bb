// How failures cross actors: a handler's exception becomes the reply's error, and the asker gets
// the same exception back.
#pragma once

#include <caf/actor_system_config.hpp>
#include <caf/error.hpp>
#include <caf/make_message.hpp>
#include <caf/result.hpp>
#include <caf/scoped_actor.hpp>
#include <caf/send.hpp>
#include <optional>

namespace jostle {

caf::error current_exception_as_error();
// After some errors CUDA serves the process no more. `handler` then hears of it before any clean-up
// is tried, and must end the process.
void on_fatal_error(std::function<void(const std::string&)> handler);

void report_if_fatal();

std::string message_of(const caf::error& error);
[[noreturn]] void rethrow(const caf::error& error);

template <class Handler>
auto guarded(Handler&& handler) -> caf::result<decltype(handler())> {
  try {
    return handler();
  } catch (...) {
    return current_exception_as_error();
  }
}

template <class Handler>
caf::result<caf::ok_atom> acknowledged(Handler&& handler) {
  return guarded([&] {
    handler();
    return caf::ok_atom::value;
  });
}

// Waits for a reply, so only for actors and callers that have a thread of their own.
template <class Reply, class Pending>
Reply await(Pending pending) {
  std::optional<Reply> reply;
  std::optional<caf::error> failure;
  pending.receive([&](Reply& value) { reply.emplace(std::move(value)); },
                  [&](caf::error& error) { failure = std::move(error); });
  if (!reply) rethrow(failure.value_or(caf::error()));
  return std::move(*reply);
}

template <class Reply, class Actor, class... Arguments>
Reply ask(const Actor& actor, Arguments&&... arguments) {
  const caf::scoped_actor asker(actor.home_system(), /*hide=*/true);
  return await<Reply>(asker->request(actor, caf::infinite, std::forward<Arguments>(arguments)...));
}

// Owns an actor: it is told to quit, and waited for, when this goes.
template <class Actor>
class Owned {
 public:
  explicit Owned(Actor actor) : actor_(std::move(actor)) {}
  Owned(Owned&&) noexcept = default;
  Owned& operator=(Owned&&) = delete;
  ~Owned() {
    if (!actor_) return;
    const caf::scoped_actor waiter(actor_.home_system(), /*hide=*/true);
    waiter->send_exit(actor_, caf::exit_reason::user_shutdown);
    waiter->wait_for(actor_);
  }

  const Actor& operator*() const { return actor_; }

 private:
  Actor actor_;
};

// The actors that work have threads of their own, and CAF's idle workers would poll.
struct QuietConfig : caf::actor_system_config {
  QuietConfig() {
    set("scheduler.max-threads", 1);
    set("scheduler.policy", caf::atom("sharing"));
  }
};

}  // namespace jostle
