#include "payment-svc/rails/erc7710/delegation.h"

#include <absl/strings/str_cat.h>

namespace tollbox::payment::erc7710 {
namespace {

using evm::Word;

constexpr size_t kWordBytes = 32;
// Offsets may overlap, so a short context could otherwise stand for a vast one.
constexpr int64_t kMostItems = 16;

// The slots of an ABI tuple or array. A read that is out of bounds gives zero, and clears `ok`.
class Slots {
 public:
  Slots(std::string_view bytes, bool& ok) : bytes_(bytes), ok_(&ok) {}

  Word WordAt(size_t slot) const {
    return evm::DecodeWord(From(slot * kWordBytes, kWordBytes)).value_or(Word());
  }

  evm::Address AddressAt(size_t slot) const {
    const Word word = WordAt(slot);
    const evm::Address address = evm::Address::FromBytes(word.bytes().substr(12));
    if (Word(address) != word) *ok_ = false;
    return address;
  }

  std::string BytesAt(size_t slot) const {
    const Slots field = Follow(slot);
    const size_t size = field.WordAt(0).Saturated();
    return std::string(field.From(kWordBytes, size).substr(0, size));
  }

  std::vector<Slots> TuplesAt(size_t slot) const {
    const Slots array = Follow(slot);
    const int64_t count = array.WordAt(0).Saturated();
    if (count > kMostItems) *ok_ = false;
    const Slots items(array.From(kWordBytes, 0), *ok_);
    std::vector<Slots> tuples;
    for (int64_t i = 0; i < count && *ok_; ++i) tuples.push_back(items.Follow(i));
    return tuples;
  }

 private:
  Slots Follow(size_t slot) const { return {From(WordAt(slot).Saturated(), 0), *ok_}; }

  std::string_view From(size_t offset, size_t needed) const {
    if (offset <= bytes_.size() && needed <= bytes_.size() - offset) return bytes_.substr(offset);
    *ok_ = false;
    return {};
  }

  std::string_view bytes_;
  bool* ok_;
};

// An array that holds one `bytes`, less its offset.
std::string EncodeLoneBytes(std::string_view bytes) {
  return evm::Encode({Word(1), Word(kWordBytes)}) + evm::EncodeBytes(bytes);
}

}  // namespace

Word Delegation::Hash() const {
  constexpr std::string_view kCaveatType = "Caveat(address enforcer,bytes terms)";
  constexpr std::string_view kType =
      "Delegation(address delegate,address delegator,bytes32 authority,Caveat[] caveats,"
      "uint256 salt)";
  std::string caveat_hashes;
  for (const auto& [enforcer, terms] : caveats) {
    const std::string caveat =
        evm::Encode({evm::Hash(kCaveatType), Word(enforcer), evm::Hash(terms)});
    caveat_hashes += evm::Hash(caveat).bytes();
  }
  return evm::Hash(evm::Encode({evm::Hash(absl::StrCat(kType, kCaveatType)), Word(delegate),
                                Word(delegator), authority, evm::Hash(caveat_hashes), salt}));
}

bool Delegation::IsRoot() const { return authority.bytes() == std::string(kWordBytes, '\xff'); }

std::optional<std::vector<Delegation>> DecodeContext(std::string_view context) {
  bool ok = true;
  std::vector<Delegation> chain;
  for (const Slots& fields : Slots(context, ok).TuplesAt(0)) {
    Delegation& delegation = chain.emplace_back(Delegation{.delegate = fields.AddressAt(0),
                                                           .delegator = fields.AddressAt(1),
                                                           .authority = fields.WordAt(2),
                                                           .salt = fields.WordAt(4)});
    for (const Slots& caveat : fields.TuplesAt(3)) {
      delegation.caveats.push_back({caveat.AddressAt(0), caveat.BytesAt(1)});
    }
  }
  return ok ? std::optional(std::move(chain)) : std::nullopt;
}

std::string RedeemCallData(std::string_view context, const evm::Address& token,
                           const evm::Address& payee, int64_t amount) {
  const std::string contexts = EncodeLoneBytes(context);
  // One call, which reverts if it fails.
  const std::string modes = evm::Encode({Word(1), Word()});
  const std::string executions = EncodeLoneBytes(
      absl::StrCat(token.bytes(), Word().bytes(),
                   evm::EncodeCall("transfer(address,uint256)", {Word(payee), Word(amount)})));
  const size_t head = 3 * kWordBytes;
  return absl::StrCat(evm::EncodeCall("redeemDelegations(bytes[],bytes32[],bytes[])",
                                      {Word(head), Word(head + contexts.size()),
                                       Word(head + contexts.size() + modes.size())}),
                      contexts, modes, executions);
}

}  // namespace tollbox::payment::erc7710
