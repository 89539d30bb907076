#include <random>

#include <arrow/io/memory.h>
#include <arrow/ipc/writer.h>
#include <arrow/util/compression.h>
#include <parquet/arrow/writer.h>

#include "ingest/decode/decoding.h"
#include "ingest/decode/decompress.h"

namespace lakegate::rows {
namespace {

using arrow::field;
using arrow::TimeUnit;
using datafile::FromArrow;
using TypePtr = std::shared_ptr<arrow::DataType>;

enum class Form { kStream, kFile, kParquet };
constexpr std::array kForms = {Form::kStream, Form::kFile, Form::kParquet};

std::string Serialize(const BatchPtr& batch, Form form, bool compress = false) {
  const auto out = Ok(arrow::io::BufferOutputStream::Create());
  if (form == Form::kParquet) {
    Must(FromArrow(parquet::arrow::WriteTable(*Ok(arrow::Table::FromRecordBatches({batch})),
                                              arrow::default_memory_pool(), out)));
    return Ok(out->Finish())->ToString();
  }
  auto options = arrow::ipc::IpcWriteOptions::Defaults();
  if (compress) options.codec = Ok(arrow::util::Codec::Create(arrow::Compression::ZSTD));
  const auto writer =
      Ok(form == Form::kFile ? arrow::ipc::MakeFileWriter(out, batch->schema(), options)
                             : arrow::ipc::MakeStreamWriter(out, batch->schema(), options));
  Must(FromArrow(writer->WriteRecordBatch(*batch)));
  Must(FromArrow(writer->Close()));
  return Ok(out->Finish())->ToString();
}

BatchPtr Sample() {
  return BatchOf({field("n", arrow::int8()), field("none", arrow::list(arrow::null())),
                  field("s", arrow::struct_({field("t", arrow::large_utf8())})),
                  field("m", arrow::map(arrow::utf8(), arrow::list(arrow::float32())))},
                 R"([[1, [], ["é"], [["k", [0.5, null]]]], [null, null, null, null]])");
}

TEST_F(DecodeTest, ReadsArrowAndParquetByName) {
  for (const Form form : kForms) {
    const std::string body = Serialize(Sample(), form);
    EXPECT_EQ(Table(body),
              "n:int s<t:string> m<key:string value<element:float>> "
              "(1 ('é') [('k' [0.5 null])])(null null null)");
    EXPECT_THAT(Must(Decode(body)).untyped, testing::ElementsAre("none"));
    EXPECT_EQ(Rows(body, {Struct("s", {Col("u", "int"), Col("t", "string")}), Col("n", "long"),
                          Map("m", "string", List("", Col("", "double")))}),
              "((null 'é') 1 [('k' [0.5 null])])(null null null)");
    ExpectResult(Rows(body, {Required(Col("n", "long"))}), "error: column \"n\" is required");

    StringSource source(body);
    const auto reader = Must(Open(source));
    int64_t rows = 0;
    for (int pass = 0; pass < 2; ++pass) {
      Must(reader->ReadRest(Must(reader->Infer({}, 0)), [&](const BatchPtr& batch) {
        rows += batch->num_rows();
        return Status();
      }));
    }
    EXPECT_EQ(rows, 4);
  }
}

TEST_F(DecodeTest, ConvertsArrowValuesOnlyWithoutLoss) {
  const std::string refused = "error: row 2: column \"a\": expected ";
  const std::vector<std::tuple<TypePtr, std::string, std::string, std::string>> cases = {
      {arrow::int64(), "5", "int", "(5)"},
      {arrow::int64(), "3000000000", "int", refused + "int, got 3000000000"},
      {arrow::int64(), "9007199254740993", "double", refused},
      {arrow::uint64(), "18446744073709551615", "decimal(20, 0)", "(18446744073709551615)"},
      {arrow::float64(), "2", "long", "(2)"},
      {arrow::float64(), "2.5", "long", refused},
      {arrow::float64(), "1e300", "float", refused},
      {arrow::decimal128(5, 3), R"("1.250")", "decimal(9, 2)", "(1.25)"},
      {arrow::decimal128(5, 3), R"("1.255")", "decimal(9, 2)", refused},
      {arrow::timestamp(TimeUnit::NANO, "Asia/Tokyo"), "1000", "timestamptz",
       "(1970-01-01T00:00:00.000001+00:00)"},
      {arrow::timestamp(TimeUnit::NANO, "Asia/Tokyo"), "1", "timestamptz", refused},
      {arrow::time32(TimeUnit::MILLI), "1", "time", "(00:00:00.001000)"},
      {arrow::utf8(), R"("2026-01-31")", "date", "(2026-01-31)"},
      {arrow::dictionary(arrow::int8(), arrow::utf8()), R"("x")", "string", "('x')"},
      {arrow::utf8(), R"("abcd")", "binary", "(61626364)"},
      {arrow::binary(), R"("abc")", "fixed[2]", "error: column \"a\": expected fixed[2]"},
      {arrow::list(arrow::int32()), "[1]", "int", "error: column \"a\": expected int"},
      {arrow::duration(TimeUnit::SECOND), "1", "long", "error: column \"a\" has type duration"}};
  for (const auto& [type, value, column, expected] : cases) {
    const BatchPtr batch = BatchOf({field("a", type)}, "[[null],[" + value + "]]");
    ExpectResult(Rows(Serialize(batch, Form::kStream), {Col("a", column)}),
                 expected.starts_with('(') ? "(null)" + expected : expected);
  }
}

TEST_F(DecodeTest, RefusesTruncatedArrowAndParquetAndSurvivesDamage) {
  std::mt19937 random(1);
  for (const Form form : kForms) {
    format_.content_type = form == Form::kParquet ? "application/vnd.apache.parquet"
                                                  : "application/vnd.apache.arrow.stream";
    const std::string body = Serialize(Sample(), form);
    for (size_t size = 0; size < body.size(); size += 4) {
      ExpectResult(Table(body.substr(0, size)), "error: ");
    }
    for (size_t at = 0; at < body.size(); ++at) {
      std::string damaged = body;
      damaged[at] = static_cast<char>(at % 2 == 0 ? random() : damaged[at] ^ 1);
      Table(damaged);  // Checks that the rows are valid or that the fault is the client's.
    }
  }
  format_.content_type = "";
  const std::string stream = Serialize(Sample(), Form::kStream);
  ExpectResult(Table(stream + stream), "error: bytes follow the end");
}

TEST_F(DecodeTest, RefusesABatchThatUnpacksBeyondTheMemoryLimit) {
  const auto zeros = Ok(arrow::MakeArrayFromScalar(arrow::Int64Scalar(0), 9 * kMiB));
  const auto batch =
      arrow::RecordBatch::Make(arrow::schema({field("a", arrow::int64())}), 9 * kMiB, {zeros});
  EXPECT_TRUE(Refused(Decode(Serialize(batch, Form::kStream, /*compress=*/true)),
                      ErrorKind::kTooLarge, "--memory-limit"));
}

Result<std::string> Inflate(std::string_view bytes, std::string_view encoding, int64_t max_bytes) {
  StringSource source(bytes);
  return ReadAll(*LG_TRY(ingest::Decompress(source, encoding, max_bytes)), kGiB);
}

TEST(Decompress, ReadsFramesAndRefusesDamageAndExcess) {
  std::string plain;
  for (int i = 0; i < 50'000; ++i) plain += std::to_string(i * 7919);
  for (const auto& [name, kind] :
       {std::pair("gzip", arrow::Compression::GZIP), std::pair("zstd", arrow::Compression::ZSTD)}) {
    std::string packed(plain.size(), '\0');
    packed.resize(Ok(Ok(arrow::util::Codec::Create(kind))
                         ->Compress(plain.size(), reinterpret_cast<const uint8_t*>(plain.data()),
                                    packed.size(), reinterpret_cast<uint8_t*>(packed.data()))));
    EXPECT_TRUE(Must(Inflate(packed + packed, name, kGiB)) == plain + plain);
    EXPECT_TRUE(Refused(Inflate(packed.substr(0, packed.size() - 1), name, kGiB),
                        ErrorKind::kInvalid, "truncated"));
    EXPECT_TRUE(Refused(Inflate(packed + "junk junk", name, kGiB), ErrorKind::kInvalid, name));
    EXPECT_TRUE(Refused(Inflate(packed, name, kKiB), ErrorKind::kTooLarge, "1 KiB"));
  }
  EXPECT_EQ(Must(Inflate("abc", "", 3)), "abc");
  EXPECT_TRUE(Refused(Inflate("abc", "br", 3), ErrorKind::kUnsupportedMedia, "gzip or zstd"));
}

}  // namespace
}  // namespace lakegate::rows
