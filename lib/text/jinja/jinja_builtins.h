#pragma once

// Jinja's filters, tests and functions, and Python's methods. An unknown name is a fault that says
// so.

#include <string_view>

#include "lib/text/jinja/jinja_value.h"

namespace trainyard::jinja {

Value ApplyFilter(Runtime& run, std::string_view name, const Value& value,
                  const Arguments& arguments);
bool ApplyTest(Runtime& run, std::string_view name, const Value& value, const Arguments& arguments);
Value CallMethod(Runtime& run, std::string_view name, const Value& object,
                 const Arguments& arguments);
Value CallFunction(Runtime& run, std::string_view name, const Arguments& arguments);

// transformers' tojson.
Value DumpJson(Runtime& run, const Value& value, const Arguments& arguments);
// Jinja's own tojson, which sorts keys and escapes what HTML would read.
Value HtmlSafeJson(Runtime& run, const Value& value, const Arguments& arguments);

// `pattern % given`, for a tuple, a dict or one value. It has %s, %d, %i, %e, %f and %g.
Value FillPercents(Runtime& run, std::string_view pattern, const Value& given);

bool IsFunction(std::string_view name);

// One of ==, !=, <, <=, >, >= and in; nullopt for another operator.
std::optional<bool> Compare(Runtime& run, std::string_view operation, const Value& a,
                            const Value& b);

}  // namespace trainyard::jinja
