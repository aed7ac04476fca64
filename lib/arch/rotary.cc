// From a config's rotary settings, in the spelling of transformers 4 or 5, to frequencies. They are
// worked out in float32, as transformers does it: at long range the last bit shows.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "lib/arch/families.h"

namespace trainyard {
namespace {

// Some families have settings for each kind of layer. `rope_scaling` is then for the full ones.
Json RotarySettings(const Json& config, bool slides) {
  const Json &modern = config["rope_parameters"], &scaling = config["rope_scaling"];
  const Json& own = modern[slides ? "sliding_attention" : "full_attention"];
  const bool by_kind = own.is_object() || !config["rope_local_base_freq"].is_null();
  const bool is_local = by_kind && slides && !config["rope_local_base_freq"].is_null();
  Json settings =
      Json::Object({{"rope_theta", config[is_local ? "rope_local_base_freq" : "rope_theta"]},
                    {"partial_rotary_factor", config["partial_rotary_factor"]},
                    {"original_max_position_embeddings", config["max_position_embeddings"]}});
  const auto take = [&](const Json& from) {
    for (const auto& [key, value] : from.members()) settings.Set(key, value);
  };
  if (by_kind) {
    if (!own.is_object()) settings.Set("rope_type", "default");  // So a bare `type` has no say.
    take(own);
    if (!slides) take(scaling);
    settings.Erase("truncate");  // transformers looks for it only at the top.
    return settings;
  }
  take(scaling.members().empty() ? modern : scaling);
  if (const Json& original = config["original_max_position_embeddings"]; !original.is_null())
    settings.Set("original_max_position_embeddings", original);
  return settings;
}

class RotaryReader : public FieldReader {
 public:
  RotaryReader(const Json& settings, std::string_view name, const ModelSpec& model)
      : FieldReader(settings, name), settings_(settings), model_(model) {}

  double Positive(std::string_view key, std::optional<double> fallback = {}) {
    if (!fallback) Require(key);
    const double value = Number(key).value_or(fallback.value_or(1));
    if (value > 0 && value < 1e30) return value;
    Refuse(key, "must be a finite number above 0");
    return 1;
  }
  double Original() { return Positive("original_max_position_embeddings"); }

  // Each pair's wavelength over 2π.
  void SetPeriods(int64_t pairs, int64_t dim) {
    theta_ = Positive("rope_theta", 1e4);
    dim_ = static_cast<double>(dim);
    for (int64_t i = 0; i < pairs; ++i) {
      periods_.push_back(std::pow(static_cast<float>(theta_),
                                  static_cast<float>(2 * i) / static_cast<float>(dim)));
    }
  }

  // `slowed(i)` is the share of pair i's frequency that is divided by the factor.
  template <typename Slowed>
  std::vector<float> Blended(double factor, const Slowed& slowed) const {
    std::vector<float> frequencies;
    for (size_t i = 0; i < periods_.size(); ++i) {
      const double share = std::clamp<double>(slowed(i), 0, 1);
      frequencies.push_back(static_cast<float>(1 / periods_[i] * (share / factor + (1 - share))));
    }
    return frequencies;
  }
  RotarySpec Linear(double factor) const {
    return {Blended(factor, [](size_t) { return 1; })};
  }

  // Pairs that turn often within the original length keep their frequency.
  RotarySpec Llama3() {
    const double low = Positive("low_freq_factor"), high = Positive("high_freq_factor");
    const double original = Original();
    return {Blended(Positive("factor"), [&](size_t i) {
      const double turns = original * (1 / periods_[i]) / (2 * std::numbers::pi);
      return turns > high ? 0 : turns <= low ? 1 : 1 - (turns - low) / (high - low);
    })};
  }

  RotarySpec Yarn() {
    const double factor = Stretch();
    const auto pair_that_turns = [&](std::string_view key, double usual) {
      const double turns = Number(key).value_or(0) == 0 ? usual : Positive(key);
      return dim_ * std::log(Original() / (turns * 2 * std::numbers::pi)) / (2 * std::log(theta_));
    };
    double low = pair_that_turns("beta_fast", 32), high = pair_that_turns("beta_slow", 1);
    if (Bool("truncate").value_or(true)) {
      low = std::floor(low);
      high = std::ceil(high);
    }
    low = std::max(low, 0.0);
    high = std::min(high, dim_ - 1);
    const double span = low == high ? 0.001 : high - low;
    const auto gain = [&](double by) { return factor <= 1 ? 1 : 0.1 * by * std::log(factor) + 1; };
    const double own = Number("mscale").value_or(0), all = Number("mscale_all_dim").value_or(0);
    return {.frequencies =
                Blended(factor, [&](size_t i) { return (static_cast<double>(i) - low) / span; }),
            .gain = Gain(own != 0 && all != 0 ? gain(own) / gain(all) : gain(1))};
  }

  RotarySpec LongRope() {
    const double factor = Stretch();
    return {Divided("short_factor"), Divided("long_factor"),
            Gain(factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(Original())))};
  }

 private:
  double Stretch() {
    return Positive("factor", static_cast<double>(model_.max_positions) / Original());
  }
  float Gain(double usual) { return static_cast<float>(Positive("attention_factor", usual)); }

  std::vector<float> Divided(std::string_view key) {
    std::vector<float> frequencies(periods_.size());
    const auto& factors = settings_[key].items();
    if (factors.size() != periods_.size() ||
        !std::ranges::all_of(factors, [](const Json& each) { return NumberOr(each, 0) > 0; })) {
      Refuse(key, Cat("must list ", periods_.size(), " numbers above 0"));
      return frequencies;
    }
    for (size_t i = 0; i < factors.size(); ++i)
      frequencies[i] = 1 / (static_cast<float>(factors[i].as_double()) * periods_[i]);
    return frequencies;
  }

  const Json& settings_;
  const ModelSpec& model_;
  double theta_ = 1, dim_ = 1;
  std::vector<float> periods_;
};

}  // namespace

absl::Status ReadRotary(FamilyReader& family, std::string_view name, AttentionSpec& attention,
                        ModelSpec& model) {
  constexpr int64_t kMaxRotatedDim = 4096;
  if (attention.head_dim > kMaxRotatedDim)
    return UnsupportedError(name, ": head_dim: is over the limit of ", kMaxRotatedDim);
  const Json settings = RotarySettings(family.config(), attention.window > 0);
  RotaryReader read(settings, name, model);
  std::string type = read.Text("rope_type").value_or(read.Text("type").value_or("default"));
  if (family.Trait("yarn_is_longrope") && (type == "yarn" || type == "su")) type = "longrope";
  const double share = read.Positive("partial_rotary_factor", 1);
  const bool proportional = type == "proportional";
  const auto part =
      static_cast<int64_t>(static_cast<double>(attention.head_dim) * std::min(share, 1.0));
  const int64_t dim = proportional ? attention.head_dim : part;
  if (share > 1 || dim % 2 != 0 || (dim < attention.head_dim && !attention.rotates_part))
    read.Refuse("partial_rotary_factor",
                Cat("cannot rotate ", dim, " of a head's ", attention.head_dim, " elements"));
  read.SetPeriods(part / 2, dim);

  RotarySpec rotary;
  // Dynamic scaling starts only past max_position_embeddings, where we do not go. In a text, all of
  // mrope's three positions are the same.
  if (type == "default" || type == "dynamic" || type == "mrope") {
    rotary = read.Linear(1);
  } else if (type == "linear") {
    rotary = read.Linear(read.Positive("factor"));
  } else if (proportional) {
    rotary = read.Linear(read.Positive("factor", 1));
    rotary.frequencies.resize(dim / 2);
  } else if (type == "llama3") {
    rotary = read.Llama3();
  } else if (type == "yarn") {
    rotary = read.Yarn();
    // Those who add it by hand often leave max_position_embeddings as it was.
    const double reach = std::min(read.Original() * read.Positive("factor", 1), 1e9);
    model.max_positions = std::max(model.max_positions, static_cast<int64_t>(reach));
  } else if (type == "longrope") {
    rotary = read.LongRope();
    model.long_text_tokens = static_cast<size_t>(std::min(read.Original(), 1e12));
  } else {
    read.Refuse("rope_type", Cat(Quote(type),
                                 " is not one of default, dynamic, linear, llama3, "
                                 "longrope, mrope, proportional, yarn"));
  }
  rotary.pairs_neighbours = family.Trait("rotates_neighbours");
  if (family.Trait("queries_grow")) {
    read.Require("llama_4_scaling_beta");
    rotary.query_growth = read.Number("llama_4_scaling_beta").value_or(0);
    rotary.query_period = read.Original();
  }
  attention.rotary =
      static_cast<int>(std::ranges::find(model.rotaries, rotary) - model.rotaries.begin());
  if (attention.rotary == std::ssize(model.rotaries)) model.rotaries.push_back(std::move(rotary));
  return read.status();
}

}  // namespace trainyard
