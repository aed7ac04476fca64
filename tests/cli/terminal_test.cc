#include "lib/cli/terminal.h"

#include <random>
#include <set>

#include "lib/base/utf8.h"
#include "lib/cli/output.h"
#include "tests/support/json.h"

namespace trainyard {
namespace {

// Each list of records is flushed before the next is written.
std::string OnTerminal(Terminal terminal, const std::vector<Json>& lists) {
  std::string text;
  const auto sink = [&](std::string_view bytes) {
    text += bytes;
    return absl::OkStatus();
  };
  Output out("table", sink, "", terminal);
  for (const Json& list : lists) {
    for (const Json& record : list.items()) Must(out.Write(record));
    Must(out.Flush());
  }
  return text;
}

}  // namespace

TEST_CASE("text wraps between words, and a name that is too wide after a slash", "[terminal]") {
  CHECK(Join(WrapWords("one two  three four", 8), "|") == "one two|three|four");
  CHECK(Join(WrapWords("a unbreakable b", 5), "|") == "a|unbreakable|b");
  CHECK(Join(WrapWords("in runs/a runs/long/name", 9), "|") == "in runs/a|runs/|long/name");
  CHECK(Join(WrapWords("[10,20,30]", 7), "|") == "[10,20,|30]");
  CHECK(Join(WrapWords("ab 1,000", 6), "|") == "ab|1,000");
  CHECK(Join(WrapWords("日本語です", 5), "|") == "日本|語で|す");
  CHECK(WrapLines("  aa bb cc dd ee\n\033[32mgreen\033[0m is fine\n", 13) ==
        "  aa bb cc\n    dd ee\n\033[32mgreen\033[0m is fine\n");
}

TEST_CASE("a table gives way to a narrow terminal in three steps", "[terminal]") {
  const Json rows = JsonOf(R"([
      {"job":"a","gpu":"8 x H100","why":"the loss rose and then fell back again","n":1},
      {"job":"b","gpu":"8 x H100","why":"none","n":22}])");
  CHECK(OnTerminal({57}, {rows}) ==
        "job  gpu       why                                      n\n"
        "a    8 x H100  the loss rose and then fell back again   1\n"
        "b    8 x H100  none                                    22\n");
  CHECK(OnTerminal({56}, {rows}) ==
        "gpu: 8 x H100\n"
        "job  why                                      n\n"
        "a    the loss rose and then fell back again   1\n"
        "b    none                                    22\n");
  CHECK(OnTerminal({36}, {rows}) ==
        "gpu: 8 x H100\n"
        "job  why                           n\n"
        "a    the loss rose and then fell   1\n"
        "     back again\n"
        "b    none                         22\n");
  CHECK(OnTerminal({26}, {rows}) ==
        "gpu: 8 x H100\n"
        "job   n\n"
        "a     1\n"
        "  why: the loss rose and\n"
        "       then fell back\n"
        "       again\n"
        "b    22\n"
        "  why: none\n");
}

TEST_CASE("later rows get a new header only if the old one would be wrong", "[terminal]") {
  CHECK(OnTerminal({20}, {JsonOf(R"([{"task":"a-long-task-name","step":1},
                                     {"task":"a-long-task-name","step":2}])"),
                          JsonOf(R"([{"task":"a-long-task-name","step":3}])"),
                          JsonOf(R"([{"task":"b","step":4}])")}) ==
        "task:\n  a-long-task-name\nstep\n   1\n   2\n   3\n\ntask\nb\n  step: 4\n");
}

TEST_CASE("a verdict keeps its place in the row, and has colour", "[terminal]") {
  const Json rows = JsonOf(R"([{"job":"no","size":"a wide figure","fits":false}])");
  CHECK(OnTerminal({20, true}, {rows}) ==
        "job  fits\nno   \033[31mno\033[0m\n  \033[2msize:\033[0m\n    a wide figure\n");
  CHECK(OnTerminal({80, false}, {rows}) == "job  size           fits\nno   a wide figure  no\n");
}

TEST_CASE("any table fits any width, and every word of it stays whole", "[terminal]") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    const size_t width = 20 + random() % 100, columns = 1 + random() % 9;
    std::set<std::string> words;
    std::vector<Json> lists(2);
    for (int row = 0; row < 4; ++row) {
      Json record;
      for (size_t column = 0; column < columns; ++column) {
        std::vector<std::string> cell(random() % (column % 3 == 0 ? 14 : 3));
        for (std::string& word : cell) {
          word = Cat(std::string(random() % 12, 'w'), "é", words.size());
          words.insert(word);
        }
        record.Set(Cat("column", column), Join(cell, " "));
      }
      lists[row / 3].Push(record);
    }
    const std::string text = OnTerminal({width}, lists);
    CAPTURE(width, text);
    size_t widest = 0;
    for (const std::string_view line : Split(text, '\n')) {
      widest = std::max(widest, DisplayWidth(line));
      for (const std::string_view word : Split(line, ' ')) words.erase(std::string(word));
    }
    CHECK(widest <= width);
    CHECK(words.empty());
  }
}

}  // namespace trainyard
