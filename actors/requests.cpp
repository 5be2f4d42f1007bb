#include "actors/requests.h"

#include "support/errors.h"

namespace jostle {
namespace {

constexpr caf::atom_value kCategory = caf::atom("jostle");
constexpr uint8_t kRunFailed = 1;
constexpr uint8_t kBadInput = 2;

}  // namespace

caf::error current_exception_as_error() {
  try {
    throw;
  } catch (const InputError& error) {
    return {kBadInput, kCategory, caf::make_message(std::string(error.what()))};
  } catch (const std::bad_alloc&) {
    return {kRunFailed, kCategory, caf::make_message(std::string("the host is out of memory"))};
  } catch (const std::exception& error) {
    return {kRunFailed, kCategory, caf::make_message(first_line(error.what()))};
  }
}

void rethrow(const caf::error& error) {
  if (!error || error.category() != kCategory) fail("an actor failed: ", to_string(error));
  const auto& message = error.context().get_as<std::string>(0);
  if (error.code() == kBadInput) refuse(message);
  fail(message);
}

}  // namespace jostle
