#include "perturbations/placement.h"

#include <set>
#include <tuple>

#include "perturbations/onsets.h"
#include "perturbations/permutation.h"
#include "support/text.h"

namespace jostle {
namespace {

constexpr uint32_t kMostHits = 1'000'000;
constexpr Range kCount{0, kMostHits, "a whole number from 0 to 1,000,000 (use rate for more)",
                       true};

std::optional<uint32_t> bits_named(const std::string& name, const Encoding& code) {
  if (name == "sign") return 1U << (code.width - 1);
  if (name == "exponent" && !code.is_integer()) return code.exponent_bits();
  if (name == "mantissa" && !code.is_integer()) return code.mantissa_bits();
  const auto bit = parse_number(name);
  if (!bit || !Range{0, code.width - 1.0, "", true}.contains(*bit)) return std::nullopt;
  return 1U << static_cast<uint32_t>(*bit);
}

// Until the model is known, a tensor's own format may have any of fp32's bits.
std::set<Storage> storages_of(const Fields& fields) {
  std::set<Storage> storages;
  for (const Target& target : fields.targets()) storages.insert(target.native);
  return storages.empty() ? std::set{Storage::kFp32} : storages;
}

void scan_bits(BitSets& bits, Fields& fields) {
  std::vector<uint32_t> choices;
  for (uint32_t bit = 0; bit < 32; ++bit) {
    const auto has_it = [&](Storage storage) { return (bits.of(storage) >> bit & 1U) != 0; };
    if (std::ranges::all_of(storages_of(fields), has_it)) choices.push_back(bit);
  }
  if (const auto bit = fields.scanned_bit(choices)) bits = {{{1U << *bit, 1U << *bit, 1U << *bit}}};
}

void read_count(Placement& placement, Fields& fields) {
  placement.count = static_cast<uint32_t>(fields.number("count", kCount, kRequired));
  const size_t campaign = fields.choice("campaign", {"none", "sampled", "exhaustive"});
  placement.method = campaign == 0 ? Placement::Method::kCount : Placement::Method::kCampaign;
  if (campaign != 0 && placement.count != 1) fields.reject("campaign", "needs count = 1.");
  if (campaign != 0) fields.require_weights("a campaign");
  fields.claims().single_fault = placement.count == 1 && !fields.on_activations();

  std::vector<Placement::Stretch> stretches;
  uint64_t total = 0;
  for (uint32_t position = 0; position < fields.targets().size(); ++position) {
    if (fields.scanned_target().value_or(position) != position) continue;
    const Target& target = fields.targets()[position];
    stretches.push_back({total, position, placement.bits.of(target.native)});
    total += uint64_t{target.size} * count_bits(stretches.back().bits);
  }
  stretches.push_back({total, 0, 0});
  placement.stretches = fields.arena().keep(stretches);
  if (total == 0) return;
  if (placement.count > total) {
    fields.reject("count", concat("is ", placement.count, ", but the targets have only ",
                                  counted(total, "such bit"), "."));
  }
  if (campaign == 2 && total > INT32_MAX) {
    fields.reject("campaign", concat("would take ", count_text(total), " trials, and the limit is ",
                                     count_text(INT32_MAX), ". Sample it, or narrow its targets."));
  }
  if (campaign != 0) fields.claims().distinct_trials = total;
  fields.claims().exhaustive = campaign == 2;
}

void read_list(Placement& placement, Fields& fields, const NumberFormat& format) {
  fields.require_weights("a list of faults");
  placement.method = Placement::Method::kList;
  placement.bits = {};
  const CsvTable& table = fields.table_file("faults");
  if (fields.targets().empty()) return;
  const std::array columns{table.column("trial"), table.column("tensor"), table.column("index"),
                           table.column("bit")};
  fields.claims().narrowed.emplace(fields.targets().size(), table.rows.empty());

  std::map<std::string, uint32_t> known;
  std::vector<Placement::Listed> listed;
  std::map<uint32_t, uint32_t> by_trial;
  for (const CsvTable::Row& row : table.rows) {
    const std::string& name = row.cells[columns[1]];
    if (!known.contains(name)) known[name] = fields.find_target("faults", name);
    const Target& target = fields.targets()[known[name]];
    const auto trial = static_cast<uint32_t>(table.index(row, columns[0], INT32_MAX));
    const uint32_t bit = 1U << table.index(row, columns[3], format.encoding(target.native).width);
    listed.push_back(
        {trial, known[name], target.element_at(table.index(row, columns[2], target.size)), bit});
    placement.bits.by_storage[static_cast<int>(target.native)] |= bit;
    placement.count = std::max(placement.count, ++by_trial[trial]);
  }
  if (placement.count > kMostHits) fields.reject("faults", "has over 1,000,000 faults in a trial.");
  std::ranges::stable_sort(listed, {}, &Placement::Listed::trial);
  placement.listed = fields.arena().keep(listed);
  fields.claims().suggested_trials = listed.empty() ? 1 : listed.back().trial + 1;
  fields.claims().single_fault = placement.count == 1;
}

}  // namespace

BitSets BitSets::parse(const std::vector<std::string>& names, const NumberFormat& format,
                       Fields& fields, const std::string& key) {
  BitSets sets;
  for (const Storage storage : storages_of(fields)) {
    const Encoding code = format.encoding(storage);
    uint32_t& bits = sets.by_storage[static_cast<int>(storage)];
    if (names.empty()) bits = code.all_bits();
    for (const auto& name : names) {
      const auto named = bits_named(name, code);
      if (!named) {
        fields.reject(
            key, concat("has '", name, "', which the stored format lacks. It has bits 0 to ",
                        code.width - 1, " and the ",
                        code.is_integer() ? "field sign." : "fields sign, exponent and mantissa."));
      }
      bits |= *named;
    }
  }
  return sets;
}

Placement Placement::parse(Fields& fields, const NumberFormat& format) {
  std::vector<std::string> given;
  for (const char* key : {"rate", "count", "faults"}) {
    if (fields.has(key)) given.emplace_back(key);
  }
  if (given.size() > 1) fields.reject(given[1], "cannot stand beside " + given[0] + ". Keep one.");

  Placement placement;
  if (fields.has("faults")) {
    read_list(placement, fields, format);
    return placement;
  }
  placement.bits = BitSets::parse(fields.words("bits"), format, fields, "bits");
  scan_bits(placement.bits, fields);
  if (fields.has("count")) {
    read_count(placement, fields);
  } else {
    placement.hazard = hazard_of(fields.number("rate", kProbability, kRequired), fields, "rate");
  }
  return placement;
}

void Placement::list_hits(const HitOrder& order, std::vector<Hit>& hits) const {
  if (method == Method::kList) {
    const std::span all(listed.in(order.arena), listed.size);
    for (const Listed& fault : std::ranges::equal_range(all, order.trial, {}, &Listed::trial)) {
      hits.push_back(
          {visit_number(order.perturbation, fault.target), 0, fault.element, fault.bits});
    }
    return;
  }
  const std::span all(stretches.in(order.arena), stretches.size);
  const bool campaign = method == Method::kCampaign;
  for (uint32_t sample = 0; sample < order.samples && count > 0; ++sample) {
    // A campaign's trials walk along one shuffle, so none repeats another.
    const Permutation shuffle(all.back().start, {order.key, campaign ? 0 : order.trial, sample});
    for (uint32_t fault = 0; fault < count; ++fault) {
      const uint64_t position = shuffle(campaign ? order.trial % all.back().start : fault);
      const Stretch& stretch = *(std::ranges::upper_bound(all, position, {}, &Stretch::start) - 1);
      const uint64_t offset = position - stretch.start;
      const uint32_t each = count_bits(stretch.bits);
      hits.push_back({visit_number(order.perturbation, stretch.target), sample,
                      static_cast<uint32_t>(offset / each),
                      nth_set_bit(stretch.bits, offset % each)});
    }
  }
}

}  // namespace jostle
