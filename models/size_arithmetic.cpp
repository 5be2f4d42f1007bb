#include "models/size_arithmetic.h"

#include <cmath>

#include "support/text.h"

namespace jostle {
namespace {

// Sizes are far below 2^53, so doubles hold them exactly.
struct Operation {
  enum Result : uint8_t { kLikeOperands, kInteger, kReal, kTruth };

  std::vector<std::string_view> names;  // Python's, then SymPy's
  Result result;
  double (*apply)(double, double);
};

const Operation* find_operation(std::string_view name) {
  using enum Operation::Result;
  using X = double;
  static const std::vector<Operation> operations{
      {{"add", "Add"}, kLikeOperands, [](X a, X b) { return a + b; }},
      {{"sub"}, kLikeOperands, [](X a, X b) { return a - b; }},
      {{"mul", "Mul"}, kLikeOperands, [](X a, X b) { return a * b; }},
      {{"floordiv", "FloorDiv", "CleanDiv"}, kLikeOperands, [](X a, X b) { return floor(a / b); }},
      {{"mod", "Mod", "PythonMod"}, kLikeOperands, [](X a, X b) { return a - b * floor(a / b); }},
      {{"pow", "Pow", "PowByNatural"}, kLikeOperands, [](X a, X b) { return pow(a, b); }},
      {{"sym_max", "Max"}, kLikeOperands, [](X a, X b) { return fmax(a, b); }},
      {{"sym_min", "Min"}, kLikeOperands, [](X a, X b) { return fmin(a, b); }},
      {{"neg"}, kLikeOperands, [](X a, X) { return -a; }},
      {{"pos", "Integer"}, kLikeOperands, [](X a, X) { return a; }},
      {{"lshift"}, kInteger, [](X a, X b) { return a * exp2(b); }},
      {{"rshift"}, kInteger, [](X a, X b) { return floor(a / exp2(b)); }},
      {{"trunc", "sym_int", "TruncToInt"}, kInteger, [](X a, X) { return trunc(a); }},
      {{"floor", "FloorToInt"}, kInteger, [](X a, X) { return floor(a); }},
      {{"ceil", "CeilToInt"}, kInteger, [](X a, X) { return ceil(a); }},
      {{"truediv", "IntTrueDiv", "Rational"}, kReal, [](X a, X b) { return a / b; }},
      {{"sym_float", "ToFloat"}, kReal, [](X a, X) { return a; }},
      {{"sym_sqrt", "_sym_sqrt"}, kReal, [](X a, X) { return sqrt(a); }},
      {{"eq"}, kTruth, [](X a, X b) -> X { return a == b; }},
      {{"ne"}, kTruth, [](X a, X b) -> X { return a != b; }},
      {{"lt"}, kTruth, [](X a, X b) -> X { return a < b; }},
      {{"le"}, kTruth, [](X a, X b) -> X { return a <= b; }},
      {{"gt"}, kTruth, [](X a, X b) -> X { return a > b; }},
      {{"ge"}, kTruth, [](X a, X b) -> X { return a >= b; }},
      {{"and_"}, kTruth, [](X a, X b) -> X { return a != 0 && b != 0; }},
      {{"or_"}, kTruth, [](X a, X b) -> X { return a != 0 || b != 0; }},
      {{"sym_not"}, kTruth, [](X a, X) -> X { return a == 0; }},
  };
  for (const Operation& operation : operations) {
    if (std::ranges::count(operation.names, name) != 0) return &operation;
  }
  return nullptr;
}

void run_operation(const Operation& operation, std::vector<c10::IValue>& stack) {
  const c10::Scalar a = stack.at(0).toScalar();
  const c10::Scalar b = stack.back().toScalar();
  const double result = operation.apply(a.toDouble(), b.toDouble());
  const bool real =
      operation.result == Operation::kReal || (operation.result == Operation::kLikeOperands &&
                                               (a.isFloatingPoint() || b.isFloatingPoint()));
  if (operation.result == Operation::kTruth) {
    stack = {result != 0};
  } else if (real) {
    stack = {result};
  } else {
    stack = {c10::Scalar(result).toLong()};
  }
}

// Consumes one expression, such as "Mul(Integer(2), Symbol('s0', integer=True))". NaN is unknown.
double consume(std::string_view& text, const Symbols& symbols, int depth) {
  constexpr int kDeepest = 64;
  const auto take_until = [&](const char* stops) {
    const std::string_view taken = text.substr(0, text.find_first_of(stops));
    text.remove_prefix(taken.size());
    return taken;
  };
  const std::string_view name = take_until("(,)");
  if (!text.starts_with('(')) return parse_number(name).value_or(NAN);
  if (name == "Symbol" && text.starts_with("('")) {
    text.remove_prefix(2);
    const auto found = symbols.find(std::string(take_until("'")));
    take_until(")");
    text.remove_prefix(text.empty() ? 0 : 1);
    return found != symbols.end() ? static_cast<double>(found->second) : NAN;
  }
  const Operation* operation = find_operation(name);
  std::vector<double> operands;
  while (operation != nullptr && depth < kDeepest &&
         (text.starts_with('(') || text.starts_with(", "))) {
    text.remove_prefix(text.starts_with('(') ? 1 : 2);
    operands.push_back(consume(text, symbols, depth + 1));
    if (std::isnan(operands.back())) return NAN;
  }
  if (operands.empty() || !text.starts_with(')')) return NAN;
  text.remove_prefix(1);
  if (operands.size() == 1) return operation->apply(operands[0], operands[0]);
  return std::accumulate(operands.begin() + 1, operands.end(), operands[0], operation->apply);
}

}  // namespace

std::optional<Function> find_size_function(const std::string& target) {
  if (target == "torch.sym_ite") {
    return
        [](std::vector<c10::IValue>& stack) { stack = {stack.at(stack.at(0).toBool() ? 1 : 2)}; };
  }
  const size_t dot = target.find('.');
  const std::string module = target.substr(0, dot);
  const Operation* operation = find_operation(target.substr(dot + 1));
  if (operation == nullptr || (module != "_operator" && module != "torch" && module != "math")) {
    return std::nullopt;
  }
  return [operation](std::vector<c10::IValue>& stack) { run_operation(*operation, stack); };
}

std::optional<std::string> as_symbol(const std::string& expression) {
  constexpr std::string_view kOpening = "Symbol('";
  if (!expression.starts_with(kOpening)) return std::nullopt;
  const std::string rest = expression.substr(kOpening.size());
  return rest.substr(0, rest.find('\''));
}

int64_t evaluate_size(const std::string& expression, const Symbols& symbols) {
  std::string_view text = expression;
  const double size = consume(text, symbols, 0);
  return size >= 0 && size < 0x1p53 ? std::llround(size) : kUnknownSize;
}

void resolve_sizes(Graph& graph, const Symbols& symbols) {
  for (Value& value : graph.values) {
    value.sizes.clear();
    for (const auto& expression : value.size_expressions) {
      value.sizes.push_back(evaluate_size(expression, symbols));
    }
  }
}

}  // namespace jostle
