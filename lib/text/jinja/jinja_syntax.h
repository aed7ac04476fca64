#pragma once

// A Jinja template as tokens and as a tree.

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"
#include "lib/json/json.h"

namespace trainyard::jinja {

struct Position {
  int line = 1, column = 1;
};

struct Lexeme {
  enum Kind { kText, kOpenPrint, kOpenBlock, kClose, kName, kString, kNumber, kOperator, kEnd };
  Kind kind;
  std::string text;  // For kText, with white-space control applied; for kString, unescaped.
  Position at;
};

// Ends with a kEnd. `trims_lines` drops the white space around a block, and the last line break.
// Errors here and in ParseTree start with "line:column: ".
absl::StatusOr<std::vector<Lexeme>> Lex(std::string_view source, bool trims_lines);

struct Node {
  enum Kind {
    // Statements, and what their `parts` are.
    kBlock,       // statements
    kText,        // none; `name` is the text
    kPrint,       // value
    kIf,          // condition, block, condition, block, ..., and perhaps a last block
    kFor,         // target, items, condition, block, else-block
    kSet,         // target, value or block
    kMacro,       // a kKeyword for each parameter, with its default if any, and the block
    kGeneration,  // block
    kBreak,
    kContinue,
    // Expressions.
    kLiteral,      // `literal`
    kName,         // `name`
    kList,         // items; `name` is "(" for a tuple
    kDict,         // key, value, key, value, ...
    kAttribute,    // object; `name`
    kIndex,        // object, index
    kSlice,        // object, start, stop, step
    kCall,         // arguments, for the function or macro `name`
    kMethod,       // object, arguments
    kFilter,       // value, arguments
    kTest,         // value, arguments
    kKeyword,      // value; an argument called `name`, or with "**" a dict of them
    kUnary,        // value; `name` is the operator
    kBinary,       // left, right; the same
    kConditional,  // condition, value, other value
    kAbsent,       // An optional part that was left out.
  };
  Kind kind = kAbsent;
  Position at;
  std::string name;
  std::vector<Node> parts;
  Json literal;
  int height = 0;
};

absl::StatusOr<Node> ParseTree(std::vector<Lexeme> lexemes);

}  // namespace trainyard::jinja
