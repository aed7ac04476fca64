#pragma once

// The data set entries of axolotl and LLaMA-Factory, as a job's `data` section.

#include <string>

#include "lib/config/dialect_code.h"

namespace trainyard {

void DecodeAxolotlData(const DialectInput& input, Json& settings);

// The side file that describes LLaMA-Factory's data sets; empty if the config names none of them.
std::string DataSetInfoName(const Json& config);
void DecodeLlamaFactoryData(const DialectInput& input, Json& settings);

}  // namespace trainyard
