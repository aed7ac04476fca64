#include "lib/io/store/xml.h"

#include <expat.h>

#include <algorithm>
#include <climits>

namespace trainyard {
namespace {

constexpr size_t kMaxXmlDepth = 16, kMaxXmlElements = 1 << 20;

struct XmlBuilder {
  XML_Parser parser = XML_ParserCreate(nullptr);
  std::vector<XmlElement> open = std::vector<XmlElement>(1);  // The first holds the root.
  size_t count = 0;

  ~XmlBuilder() { XML_ParserFree(parser); }
  static XmlBuilder& Of(void* data) { return *static_cast<XmlBuilder*>(data); }
};

}  // namespace

const std::string& XmlElement::operator[](std::string_view child) const {
  static const std::string kAbsent;
  const auto found = std::ranges::find(children, child, &XmlElement::name);
  return found == children.end() ? kAbsent : found->text;
}

std::optional<XmlElement> ParseXml(std::string_view text) {
  XmlBuilder builder;
  XML_SetUserData(builder.parser, &builder);
  XML_SetElementHandler(
      builder.parser,
      [](void* data, const char* name, const char**) {
        XmlBuilder& self = XmlBuilder::Of(data);
        self.open.push_back({name});
        if (self.open.size() > kMaxXmlDepth || ++self.count > kMaxXmlElements) {
          XML_StopParser(self.parser, XML_FALSE);
        }
      },
      [](void* data, const char*) {
        std::vector<XmlElement>& open = XmlBuilder::Of(data).open;
        open[open.size() - 2].children.push_back(std::move(open.back()));
        open.pop_back();
      });
  XML_SetCharacterDataHandler(builder.parser, [](void* data, const char* part, int size) {
    XmlBuilder::Of(data).open.back().text.append(part, size);
  });
  XML_SetStartDoctypeDeclHandler(builder.parser,
                                 [](void* data, const char*, const char*, const char*, int) {
                                   XML_StopParser(XmlBuilder::Of(data).parser, XML_FALSE);
                                 });
  if (text.size() > INT_MAX || XML_Parse(builder.parser, text.data(), static_cast<int>(text.size()),
                                         XML_TRUE) != XML_STATUS_OK) {
    return std::nullopt;
  }
  return std::move(builder.open[0].children[0]);
}

}  // namespace trainyard
