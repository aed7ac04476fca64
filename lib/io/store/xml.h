#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trainyard {

// An element with its text and children. Attributes are left out.
struct XmlElement {
  std::string name, text;
  std::vector<XmlElement> children;

  // The text of the first child of that name; empty if there is none.
  const std::string& operator[](std::string_view child) const;
};

// nullopt if it is not XML, declares a document type, or is deeper or larger than a store's
// answers.
std::optional<XmlElement> ParseXml(std::string_view text);

}  // namespace trainyard
