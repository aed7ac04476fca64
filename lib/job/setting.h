#pragma once

// A setting of the job record as a typed key, and the section that describes a group of them.
// settings.h has the settings themselves.

#include <algorithm>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/json/fields.h"

namespace trainyard {

// What else is true of a setting. These are a Field's `flags`.
enum SettingFlags : unsigned {
  kBearsOnEstimate = 1,  // A change drops that result.
  kBearsOnBench = 2,
  kBearsOnResults = kBearsOnEstimate | kBearsOnBench,
  kDescriptive = 4,     // It describes a job to us, and asks nothing of its trainer.
  kDestination = 8,     // A folder that the job writes to.
  kForKubernetes = 16,  // No other target can express it.
};

// Where a setting is in a record. A list or an object is read through this, as JSON.
struct SettingKey {
  std::string_view section, name;

  const Json& JsonIn(const Json& record) const { return record[section][name]; }
  std::string path() const { return Cat(section, ".", name); }
};

// T is bool, int64_t, double, std::string_view, std::vector<std::string>, an enum, or an optional
// number for a setting that has no default.
template <typename T>
struct Setting : SettingKey {
  T fallback{};
  std::vector<std::pair<std::string_view, T>> choices;  // An enum's words.

  // The record's value, or else the default. Text is a view of the record.
  T In(const Json& record) const {
    const Json& value = JsonIn(record);
    if constexpr (std::is_enum_v<T>) {
      const auto chosen = std::ranges::find(choices, TextOr(value), &Choice::first);
      return chosen == choices.end() ? fallback : chosen->second;
    } else if constexpr (std::is_same_v<T, bool>) {
      return BoolOr(value, fallback);
    } else if constexpr (std::is_same_v<T, std::string_view>) {
      return TextOr(value, fallback);
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      return TextsOf(value);
    } else if constexpr (std::is_same_v<T, int64_t> || std::is_same_v<T, std::optional<int64_t>>) {
      return value.is_int() ? T(value.as_int()) : fallback;
    } else {
      return value.is_number() ? T(value.as_double()) : fallback;
    }
  }

  // A value as the record spells it.
  auto Spell(const T& value) const {
    if constexpr (std::is_enum_v<T>) {
      return std::ranges::find(choices, value, &Choice::second)->first;
    } else {
      return value;
    }
  }

 private:
  using Choice = std::pair<std::string_view, T>;
};

// The base of a struct whose members are settings. Each member's initializer is its row of the
// section's field table.
struct Section {
  using Text = Setting<std::string_view>;
  using Texts = Setting<std::vector<std::string>>;
  struct Range {
    double min, max;
  };

  std::string_view name;
  // The flags of a setting that states none, and of an unknown key that starts with `prefix`.
  unsigned usual_flags = 0;
  std::string_view prefix;
  std::vector<Field> fields;
  std::deque<std::string> words;  // Which `fields` point into.

  unsigned FlagsOf(std::string_view key) const;

  SettingKey Untyped(std::string_view key, FieldType type);
  Setting<bool> Switch(std::string_view key);  // Off by default.
  Setting<int64_t> Int(std::string_view key, Range range, int64_t fallback);
  Setting<std::optional<int64_t>> Int(std::string_view key, Range range);
  Setting<double> Number(std::string_view key, Range range, double fallback);
  Setting<std::optional<double>> Number(std::string_view key, Range range);
  Text AnyText(std::string_view key, std::string_view fallback = "");
  Texts AnyTexts(std::string_view key);
  Text Word(std::string_view key, std::string_view choices, std::string_view fallback = "");

  template <typename T>
  Setting<T> OneOf(std::string_view key, T fallback,
                   std::vector<std::pair<std::string_view, T>> choices) {
    std::string& all = words.emplace_back();
    for (const auto& choice : choices) all += Cat(all.empty() ? "" : " ", choice.first);
    return {Word(key, all), fallback, std::move(choices)};
  }

  // Gives the setting just made these flags, in place of the usual ones.
  template <typename Made>
  Made With(unsigned flags, Made setting) {
    fields.back().flags = flags;
    return setting;
  }
};

}  // namespace trainyard
