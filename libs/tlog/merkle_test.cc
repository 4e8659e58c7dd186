#include "libs/tlog/merkle.h"

#include <absl/strings/escaping.h>

#include <bit>

#include "common/files/files.h"
#include "common/testing/support.h"
#include "libs/json/json.h"

namespace tollbox::tlog {
namespace {

using test::Must;

std::string Bytes(const json::Value& base64) {
  std::string bytes;
  EXPECT_TRUE(absl::Base64Unescape(base64.Text(), &bytes));
  return bytes;
}

uint64_t Count(const json::Value& number) { return std::stoull(number.AsNumber()->literal); }

void ExpectVerdicts(const std::filesystem::path& folder, const auto& verify) {
  int checked = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator(folder)) {
    if (file.path().extension() != ".json") continue;
    const json::Value vector = Must(json::Parse(Must(files::Read(file))));
    std::vector<std::string> proof;
    if (const json::Array* hashes = vector["proof"].AsArray()) {
      for (const json::Value& hash : *hashes) proof.push_back(Bytes(hash));
    }
    EXPECT_EQ(!verify(vector, proof), vector["wantErr"].AsBool()) << file;
    ++checked;
  }
  EXPECT_EQ(checked, 98);
}

TEST(Merkle, AgreesWithInclusionVectors) {
  REQUIRE_TEST_SET(folder, "merkle-proofs");
  ExpectVerdicts(folder / "inclusion", [](const json::Value& vector, const auto& proof) {
    return VerifyInclusion(Bytes(vector["leafHash"]), Count(vector["leafIdx"]),
                           Count(vector["treeSize"]), proof, Bytes(vector["root"]));
  });
}

TEST(Merkle, AgreesWithConsistencyVectors) {
  REQUIRE_TEST_SET(folder, "merkle-proofs");
  ExpectVerdicts(folder / "consistency", [](const json::Value& vector, const auto& proof) {
    return VerifyConsistency(Count(vector["size1"]), Bytes(vector["root1"]), Count(vector["size2"]),
                             Bytes(vector["root2"]), proof);
  });
}

// RFC 6962's definition, as it is written.
std::string RootOf(std::span<const std::string> leaves) {
  if (leaves.size() == 1) return leaves[0];
  const size_t split = std::bit_floor(leaves.size() - 1);
  return NodeHash(RootOf(leaves.first(split)), RootOf(leaves.subspan(split)));
}

TEST(Merkle, EveryProofInSmallTreesVerifiesForItsOwnClaimOnly) {
  Frontier frontier;
  std::map<NodeId, std::string> nodes;
  std::vector<std::string> leaves;
  std::vector<std::string> roots = {frontier.Root()};
  const auto hash_of = [&](NodeId node) { return nodes.at(node); };
  EXPECT_THAT(absl::BytesToHexString(roots[0]), testing::StartsWith("e3b0c442"));

  for (uint64_t size = 1; size <= 70; ++size) {
    leaves.push_back(LeafHash(std::to_string(size)));
    frontier = Frontier::Restore(size - 1, frontier.Serialize()).value();
    for (int level = 0; const std::string& hash : frontier.Append(leaves.back())) {
      nodes[{level, (size - 1) >> level}] = hash;
      ++level;
    }
    const std::string root = roots.emplace_back(frontier.Root());
    ASSERT_EQ(root, RootOf(leaves));

    for (uint64_t index = 0; index < size; ++index) {
      SCOPED_TRACE(absl::StrCat(index, " of ", size));
      const auto inclusion = HashRanges(InclusionRanges(index, size), hash_of);
      ASSERT_TRUE(VerifyInclusion(leaves[index], index, size, inclusion, root));
      ASSERT_FALSE(VerifyInclusion(leaves[index], index ^ 1, size, inclusion, root));
      const auto consistency = HashRanges(ConsistencyRanges(index + 1, size), hash_of);
      ASSERT_TRUE(VerifyConsistency(index + 1, roots[index + 1], size, root, consistency));
      ASSERT_FALSE(VerifyConsistency(index + 1, roots[index], size, root, consistency));
    }
  }
  EXPECT_EQ(Frontier::Restore(71, frontier.Serialize()), std::nullopt);
}

TEST(Merkle, AProofInTheLargestTreeNeedsFewNodes) {
  size_t nodes = 0;
  for (const LeafRange range : InclusionRanges(0, UINT64_MAX)) nodes += NodesOf(range).size();
  EXPECT_EQ(nodes, 63 + 63);
}

}  // namespace
}  // namespace tollbox::tlog
