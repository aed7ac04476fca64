#include "lib/model/packing.h"

#include <algorithm>
#include <tuple>

#include "lib/kernels/parallel.h"
#include "lib/model/low_rank.h"
#include "lib/model/weight_reader.h"

namespace trainyard {
namespace {

std::string KeyOf(const PackingJob& job) { return Cat(job.first.name, "/", job.first.expert); }

class Packer {
 public:
  Packer(const LoadOptions& options, std::string_view name)
      : options_(options), name_(name), reader_(options.round_to, name) {}

  absl::StatusOr<PackedMatrix> Pack(const PackingJob& job, Arena& arena, Arena& scratch) const {
    const Precision precision = job.stays_exact ? Precision::kFloat32 : options_.precision;
    const Storage storage = StorageFor(job, precision);
    const bool to_int8 = precision == Precision::kInt8 && storage != Storage::kMxfp4;
    scratch.Reset();
    PackedMatrix matrix(to_int8 ? scratch : arena, job.outputs, job.inputs, job.gating, storage);
    for (const PackingJob::Part& part : job.parts) {
      RETURN_IF_ERROR(storage == Storage::kMxfp4 ? FillMxfp4(part, matrix) : Fill(part, matrix));
      if (!part.bias) continue;
      RETURN_IF_ERROR(reader_.ForEachBlock(*part.bias, [&](size_t, const Rows& block) {
        matrix.SetBias(part.first_output, {block.data, block.width});
      }));
    }
    if (precision == Precision::kBfloat16) matrix.AllowRoundedInput();
    return to_int8 ? matrix.InInt8(arena) : matrix;
  }

  // The parts' changes become one, whose rank is the sum of theirs.
  absl::Status AddChanges(const PackingJob& job, Arena& arena) const {
    size_t rank = 0;
    for (const PackingJob::Part& part : job.parts)
      rank += part.weight.change ? part.weight.change->a.shape[0] : 0;
    if (rank == 0) return absl::OkStatus();
    PackedMatrix down(arena, rank, job.inputs), up(arena, job.outputs, rank, job.gating);
    std::vector<float> ups(job.outputs * rank), gains(job.outputs, 1);
    size_t first = 0;
    for (const PackingJob::Part& part : job.parts) {
      if (!part.weight.change) continue;
      const LowRank& change = *part.weight.change;
      RETURN_IF_ERROR(reader_.ForEachBlock(change.a, [&](size_t row, const Rows& block) {
        down.Fill({block.data, first + row, block.count, block.stride, 0, block.width, 1});
      }));
      RETURN_IF_ERROR(reader_.ForEachBlock(change.b, [&](size_t row, const Rows& block) {
        for (size_t i = 0; i < block.count; ++i) {
          std::transform(block[i], block[i] + block.width,
                         &ups[(part.first_output + row + i) * rank + first],
                         [&](float value) { return value * change.scale; });
        }
      }));
      ASSIGN_OR_RETURN(const std::vector<float> own,
                       GainsOf(part.weight.tensor, change, part.inputs_first));
      std::ranges::copy(own, &gains[part.first_output]);
      first += change.a.shape[0];
    }
    up.Fill({ups.data(), 0, job.outputs, rank, 0, rank, 1});
    *job.target = job.target->Changed(arena, down, up, gains);
    return absl::OkStatus();
  }

 private:
  // As narrow as can be without loss, unless the precision allows some.
  Storage StorageFor(const PackingJob& job, Precision precision) const {
    if (job.parts[0].weight.block_scales) return Storage::kMxfp4;
    const auto all_are = [&](Dtype dtype) {
      const Dtype rounded = options_.round_to.value_or(Dtype::kFloat32);
      if (rounded != Dtype::kFloat32) return rounded == dtype;
      return std::ranges::all_of(job.parts, [&](const PackingJob::Part& part) {
        return part.weight.tensor.dtype == dtype;
      });
    };
    if (precision == Precision::kBfloat16 || all_are(Dtype::kBfloat16)) return Storage::kBfloat16;
    return all_are(Dtype::kFloat16) ? Storage::kFloat16 : Storage::kFloat32;
  }

  absl::Status Fill(const PackingJob::Part& part, PackedMatrix& matrix) const {
    return reader_.ForEachBlock(part.weight.tensor, [&](size_t first_row, const Rows& block) {
      if (part.inputs_first) {
        matrix.Fill(
            {block.data, part.first_output, block.width, 1, first_row, block.count, block.stride});
      } else {
        matrix.Fill({block.data, part.first_output + first_row, block.count, block.stride, 0,
                     block.width, 1});
      }
    });
  }

  absl::Status FillMxfp4(const PackingJob::Part& part, PackedMatrix& matrix) const {
    const Tensor &code_tensor = part.weight.tensor, &scale_tensor = *part.weight.block_scales;
    std::vector<char> codes(code_tensor.count()), scales(scale_tensor.count());
    RETURN_IF_ERROR(code_tensor.ReadBytes(0, codes));
    RETURN_IF_ERROR(scale_tensor.ReadBytes(0, scales));
    if (std::ranges::count(scales, '\xFF') > 0)
      return InvalidError(name_, ": tensor ", Quote(scale_tensor.name), " holds NaN");
    for (size_t i = 0; i < part.outputs; ++i) {
      matrix.FillMxfp4(part.first_output + i, &codes[i * code_tensor.shape[1]],
                       &scales[i * scale_tensor.shape[1]]);
    }
    return absl::OkStatus();
  }

  LoadOptions options_;
  std::string name_;
  WeightReader reader_;
};

}  // namespace

MatrixStore::MatrixStore() : arenas(ThreadCount()) {}

void PackingJob::Add(const TensorSpec& spec, Weight weight) {
  is_bases &= !weight.is_adapters;
  if (spec.is_bias) {
    parts.back().bias = std::move(weight.tensor);
    return;
  }
  if (parts.empty()) first = spec;
  const bool inputs_first = spec.transposed != weight.transposed;
  const size_t own = spec.shape[spec.transposed ? 1 : 0];
  parts.push_back({std::move(weight), inputs_first, outputs, own});
  outputs += own;
  inputs = spec.shape[spec.transposed ? 0 : 1];
}

absl::Status PackAll(std::vector<PackingJob> jobs, const LoadOptions& options,
                     std::string_view name, MatrixStore& base, MatrixStore& own) {
  // Those outside the layers come first: each is large enough for all threads. Then like matrices
  // go together, so that a tensor which stacks all layers is soon done with.
  std::ranges::stable_sort(jobs, {}, [](const PackingJob& job) {
    return std::tuple(job.first.layer >= 0, job.first.stack, job.first.role);
  });
  const size_t outer = std::ranges::count_if(jobs, [](auto& job) { return job.first.layer < 0; });
  const Packer packer(options, name);
  std::vector<Arena> scratch(ThreadCount());
  std::vector<std::optional<PackedMatrix>> made(jobs.size());  // For the base.
  const auto pack = [&](size_t index, int thread) {
    PackingJob& job = jobs[index];
    if (const auto kept = base.matrices.find(KeyOf(job));
        job.is_bases && kept != base.matrices.end()) {
      *job.target = kept->second;
    } else {
      ASSIGN_OR_RETURN(*job.target, packer.Pack(job, (job.is_bases ? base : own).arenas[thread],
                                                scratch[thread]));
      if (job.is_bases) made[index] = *job.target;
    }
    RETURN_IF_ERROR(packer.AddChanges(job, own.arenas[thread]));
    job.parts.clear();
    return absl::OkStatus();
  };
  std::vector<absl::Status> results(jobs.size());
  for (size_t i = 0; i < outer; ++i) results[i] = pack(i, 0);
  ParallelFor(jobs.size() - outer,
              [&](size_t i, int thread) { results[outer + i] = pack(outer + i, thread); });
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (made[i]) base.matrices.emplace(KeyOf(jobs[i]), *made[i]);
  }
  for (const absl::Status& result : results) RETURN_IF_ERROR(result);
  return absl::OkStatus();
}

}  // namespace trainyard
