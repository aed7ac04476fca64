#include "lib/formats/example_records.h"

#include "lib/formats/protobuf_fields.h"
#include "lib/formats/tfrecord.h"
#include "lib/io/compression.h"

namespace trainyard {
namespace {

// A Feature holds one of: 1 bytes, 2 floats, 3 integers. Each lists its values in field 1.
bool ReadFeatureValues(std::string_view feature, Json& values) {
  bool whole = ForEachBytesField(BytesFieldOf(feature, 1), 1,
                                 [&](std::string_view text) { values.Push(text); });
  whole &= ForEachField(BytesFieldOf(feature, 2), [&](ProtoField& field) {
    if (field.tag_and_type() == Fixed32Field(1))
      return values.Push(Json::Float32(field.get_float()));
    if (field.tag_and_type() != BytesField(1)) return field.skip();
    for (const float value : field.get_packed_float()) values.Push(Json::Float32(value));
  });
  whole &= ForEachField(BytesFieldOf(feature, 3), [&](ProtoField& field) {
    if (field.tag_and_type() == VarintField(1)) return values.Push(field.get_int64());
    if (field.tag_and_type() != BytesField(1)) return field.skip();
    for (const int64_t value : field.get_packed_int64()) values.Push(value);
  });
  return whole;
}

class ExampleRecords : public RecordSource {
 public:
  explicit ExampleRecords(std::unique_ptr<ByteSource> bytes)
      : bytes_(std::move(bytes)), reader_(*bytes_) {}

  absl::StatusOr<std::optional<Json>> Next() override {
    constexpr size_t kMaxFeatures = 10'000;
    ASSIGN_OR_RETURN(const std::optional<std::string_view> payload, reader_.Next());
    if (!payload) return std::optional<Json>();
    Json row = Json::Object();
    bool features_are_whole = true;
    const bool whole = ForEachBytesField(BytesFieldOf(*payload, 1), 1, [&](std::string_view entry) {
      Json values = Json::List();
      features_are_whole &=
          row.members().size() < kMaxFeatures && ReadFeatureValues(BytesFieldOf(entry, 2), values);
      if (features_are_whole)
        row.Set(BytesFieldOf(entry, 1), values.items().size() == 1 ? values.items()[0] : values);
    });
    if (whole && features_are_whole && !row.members().empty())
      return std::optional<Json>(std::move(row));
    return InvalidError(place(), ": is not a tf.Example of 1 to ", kMaxFeatures, " features");
  }

  std::string place() const override {
    return Cat(bytes_->name(), ": record at byte ", reader_.offset());
  }

 private:
  std::unique_ptr<ByteSource> bytes_;
  TfRecordReader reader_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RecordSource>> OpenExampleRecords(FileSystem& files,
                                                                 std::string_view path) {
  ASSIGN_OR_RETURN(std::unique_ptr<ByteSource> bytes, files.OpenStream(path));
  ASSIGN_OR_RETURN(const std::string_view head, bytes->Peek(64));
  RETURN_IF_ERROR(RefusePlaceholder(path, head));
  if (!LooksLikeTfRecord(head)) {
    const bool is_zlib = head.starts_with('\x78');
    ASSIGN_OR_RETURN(bytes, is_zlib ? DecompressStream(Codec::kZlib, std::move(bytes))
                                    : DecompressIfPacked(std::move(bytes)));
  }
  return std::make_unique<ExampleRecords>(std::move(bytes));
}

}  // namespace trainyard
