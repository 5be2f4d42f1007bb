#include "actors/requests.h"

#include "client/jostle/service.h"
#include "kernels/backend.h"
#include "support/errors.h"

namespace jostle {
namespace {

constexpr auto kRunFailed = static_cast<uint8_t>(api::ErrorCode::kFailed);
static_assert(static_cast<uint8_t>(api::ErrorCode::kBusy) == static_cast<uint8_t>(Refusal::kBusy));

std::function<void(const std::string&)>& fatal_handler() {
  static std::function<void(const std::string&)> handler;
  return handler;
}

}  // namespace

void on_fatal_error(std::function<void(const std::string&)> handler) {
  fatal_handler() = std::move(handler);
  // LibTorch's destructors throw once the GPU has failed, which can come before any catch.
  static const std::terminate_handler usual = std::set_terminate([] {
    report_if_fatal();
    usual();
  });
}

void report_if_fatal() {
  if (!fatal_handler() || cuda_backend() == nullptr) return;
  if (const auto failure = cuda_backend()->lasting_failure()) fatal_handler()(*failure);
}

caf::error current_exception_as_error() {
  report_if_fatal();
  try {
    throw;
  } catch (const InputError& error) {
    return {static_cast<uint8_t>(error.why()), api::kErrorCategory,
            caf::make_message(std::string(error.what()))};
  } catch (const std::bad_alloc&) {
    return {kRunFailed, api::kErrorCategory,
            caf::make_message(std::string("the host is out of memory"))};
  } catch (const std::exception& error) {
    return {kRunFailed, api::kErrorCategory, caf::make_message(first_line(error.what()))};
  }
}

std::string message_of(const caf::error& error) {
  const bool ours = error && error.category() == api::kErrorCategory &&
                    error.context().match_elements<std::string>();
  return ours ? error.context().get_as<std::string>(0) : "an actor failed: " + to_string(error);
}

void rethrow(const caf::error& error) {
  if (error && error.category() == api::kErrorCategory && error.code() != kRunFailed)
    refuse_as(static_cast<Refusal>(error.code()), message_of(error));
  fail(message_of(error));
}

}  // namespace jostle
