#pragma once

namespace trainyard {

enum class Activation { kNone, kRelu, kGeluTanh, kGeluErf, kSilu, kSigmoid };

}  // namespace trainyard
