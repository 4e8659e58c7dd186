#include "gateway/http/body.h"

#include <absl/strings/str_cat.h>
#include <zlib.h>

#include <random>

#include "common/testing/support.h"
#include "gateway/http/form.h"

namespace tollbox::gateway::http {
namespace {

std::string Deflated(std::string_view plain) {
  uLongf size = compressBound(plain.size());
  std::string packed(size, '\0');
  EXPECT_EQ(compress(reinterpret_cast<Bytef*>(packed.data()), &size,
                     reinterpret_cast<const Bytef*>(plain.data()), plain.size()),
            Z_OK);
  return packed.substr(0, size);
}

// The content, or else the refusal's status.
std::string Inflated(std::string_view packed, size_t step, size_t limit = SIZE_MAX) {
  Inflater inflater(limit);
  std::string plain;
  while (!inflater.IsDone()) {
    if (inflater.NeedsInput()) {
      inflater.Feed(std::string(packed.substr(0, step)), packed.size() <= step);
      packed.remove_prefix(std::min(step, packed.size()));
    }
    const Answer<std::string> piece = inflater.Next();
    if (!piece) return absl::StrCat(piece.error().status());
    plain += *piece;
  }
  return plain;
}

// Text that is full of what a form's parser looks for.
std::string AwkwardText(std::mt19937& random, size_t most) {
  constexpr std::string_view kPieces[] = {"%", "%25", "2", "5", "\r\n", "-", "\r\n--edg", "\xFF"};
  std::string text;
  for (size_t left = random() % most; left > 0; --left) {
    text += kPieces[random() % std::size(kPieces)];
  }
  return text;
}

TEST(HttpInflater, GivesTheContentHoweverItIsCut) {
  std::mt19937 random(20);
  for (int round = 0; round < 100; ++round) {
    const std::string first = AwkwardText(random, 50), second(random() % 100'000, 'x');
    ASSERT_EQ(Inflated(Deflated(first) + Deflated(second), 1 + random() % 200), first + second);
  }
  EXPECT_EQ(Inflated("", 1), "");
}

TEST(HttpInflater, RefusesWhatIsCutShortDamagedOrTooLarge) {
  const std::string packed = Deflated(std::string(100'000, 'x'));
  for (size_t size = 1; size < packed.size(); ++size) {
    ASSERT_EQ(Inflated(packed.substr(0, size), 7), "400") << size;
  }
  std::string damaged = packed;
  damaged.back() ^= 1;
  EXPECT_EQ(Inflated(damaged, 7), "400");
  EXPECT_EQ(Inflated(packed + "more", 7), "400");
  EXPECT_EQ(Inflated(packed, 7, 99'999), "413");
  EXPECT_EQ(Inflated(packed, 7, 100'000).size(), 100'000);
}

Task<Answer<std::string>> TakeFront(std::string_view& unread, size_t step) {
  std::string piece(unread.substr(0, step));
  unread.remove_prefix(piece.size());
  co_return piece;
}

// "name|filename|content;" for each part, or else the refusal's detail.
std::string PartsOf(std::string_view body, size_t step = 1000) {
  Request request{.origin = {.headers = {{"content-type", "multipart/form-data; boundary=edge"}}},
                  .rest_of_body = std::bind_front(TakeFront, std::ref(body), step)};
  FormReader form(request);
  for (std::string parts;; parts += ";") {
    const auto part = SyncWait(form.NextPart());
    if (!part) return part.error().detail();
    if (!*part) return parts;
    absl::StrAppend(&parts, (*part)->name, "|", (*part)->filename.value_or("none"), "|");
    for (Answer<std::string> piece = "?"; !piece->empty(); parts += *piece) {
      piece = SyncWait(form.Read());
      if (!piece) return piece.error().detail();
    }
  }
}

std::string FormPart(std::string_view parameters, std::string_view content) {
  return absl::StrCat("--edge\r\nContent-Disposition: form-data; ", parameters, "\r\n\r\n", content,
                      "\r\n");
}

TEST(HttpForm, GivesEachPartHoweverItIsCut) {
  std::mt19937 random(20);
  for (int round = 0; round < 300; ++round) {
    const std::string first = AwkwardText(random, 40), second = AwkwardText(random, 40);
    const std::string body = absl::StrCat(FormPart(R"(name="file"; filename="a")", first),
                                          FormPart("name=note", second), "--edge--\r\n");
    ASSERT_EQ(PartsOf(body, 1 + random() % 60),
              absl::StrCat("file|a|", first, ";note|none|", second, ";"));
  }
}

TEST(HttpForm, AFilenameIsAWholePathAsItWasWritten) {
  for (const auto& [written, meant] :
       {std::pair{R"(filename="/t=1%3A2/a; b é.csv")", "/t=1%3A2/a; b é.csv"},
        {R"(filename="say %22hi%22")", R"(say "hi")"},
        {R"(filename="e"; filename*=UTF-8''%C3%A9)", "é"}}) {
    EXPECT_EQ(PartsOf(FormPart(absl::StrCat("name=f; ", written), "") + "--edge--"),
              absl::StrCat("f|", meant, "|;"));
  }
}

TEST(HttpForm, RefusesWhatItCannotReadExactly) {
  using testing::HasSubstr;
  const std::string whole = FormPart("name=f", "x") + "--edge--";
  for (size_t size = 0; size < whole.size(); ++size) {
    ASSERT_THAT(PartsOf(whole.substr(0, size)), HasSubstr("ends before its last boundary"));
  }
  EXPECT_THAT(PartsOf(std::string(70'000, 'x') + whole), HasSubstr("boundary is not there"));
  EXPECT_THAT(PartsOf(whole + std::string(2 << 20, 'x'), 100'000), HasSubstr("over 1 MiB"));
  EXPECT_THAT(PartsOf(FormPart("name=f\r\nContent-Transfer-Encoding: base64", "eA==") + "--edge--"),
              HasSubstr(R"(Content-Transfer-Encoding "base64" is not supported)"));
}

}  // namespace
}  // namespace tollbox::gateway::http
