#include "lib/formats/sentencepiece.h"

#include <protozero/pbf_reader.hpp>

namespace trainyard {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

constexpr uint32_t BytesField(uint32_t number) {
  return protozero::tag_and_type(number, pbf_wire_type::length_delimited);
}
constexpr uint32_t VarintField(uint32_t number) {
  return protozero::tag_and_type(number, pbf_wire_type::varint);
}

SentencePieceModel::Piece ReadPiece(pbf_reader message) {
  SentencePieceModel::Piece piece;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case BytesField(1):
        piece.text = message.get_string();
        break;
      case protozero::tag_and_type(2, pbf_wire_type::fixed32):
        piece.score = message.get_float();
        break;
      case VarintField(3):
        piece.kind = static_cast<SentencePieceModel::Kind>(message.get_enum());
        break;
      default:
        message.skip();
    }
  }
  return piece;
}

void ReadTrainerSpec(pbf_reader message, SentencePieceModel& model) {
  while (message.next()) {
    switch (message.tag_and_type()) {
      case VarintField(3):
        model.algorithm = static_cast<SentencePieceModel::Algorithm>(message.get_enum());
        break;
      case VarintField(24):
        model.whitespace_as_suffix = message.get_uint32() != 0;
        break;
      case VarintField(35):
        model.byte_fallback = message.get_uint32() != 0;
        break;
      case BytesField(46):
        model.bos_piece = message.get_string();
        break;
      case BytesField(47):
        model.eos_piece = message.get_string();
        break;
      case BytesField(48):
        model.pad_piece = message.get_string();
        break;
      default:
        message.skip();
    }
  }
}

void ReadNormalizerSpec(pbf_reader message, SentencePieceModel& model) {
  while (message.next()) {
    switch (message.tag_and_type()) {
      case BytesField(2):
        model.normalisation_table = message.get_string();
        break;
      case VarintField(3):
        model.add_dummy_prefix = message.get_uint32() != 0;
        break;
      case VarintField(4):
        model.remove_extra_whitespace = message.get_uint32() != 0;
        break;
      case VarintField(5):
        model.escape_whitespace = message.get_uint32() != 0;
        break;
      default:
        message.skip();
    }
  }
}

}  // namespace

absl::StatusOr<SentencePieceModel> ParseSentencePieceModel(std::string_view bytes) {
  SentencePieceModel model;
  bool has_normalizer = false;  // It comes after the pieces, so a cut file lacks it.
  try {
    for (pbf_reader message(bytes.data(), bytes.size()); message.next();) {
      switch (message.tag_and_type()) {
        case BytesField(1):
          model.pieces.push_back(ReadPiece(message.get_message()));
          break;
        case BytesField(2):
          ReadTrainerSpec(message.get_message(), model);
          break;
        case BytesField(3):
          ReadNormalizerSpec(message.get_message(), model);
          has_normalizer = true;
          break;
        default:
          message.skip();
      }
    }
  } catch (const protozero::exception&) {
    has_normalizer = false;
  }
  if (model.pieces.empty()) return InvalidError("is not a SentencePiece model");
  if (!has_normalizer) return DamagedError("the SentencePiece model is cut short or damaged");
  return model;
}

}  // namespace trainyard
