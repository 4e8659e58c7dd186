#include "gateway/store/store.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "gateway/store/bucket_store.h"
#include "gateway/store/folder_store.h"

namespace tollbox::gateway {
namespace {

// Null if the section names no bucket.
std::shared_ptr<Store> ReadBucket(const config::Section& section) {
  const std::string url = section.Text("url", "");
  http_client::AwsCredentials credentials{.region = section.Text("region", "us-east-1"),
                                          .access_key = section.Secret("access_key").value_or(""),
                                          .secret_key = section.Secret("secret_key").value_or("")};
  if (url.empty()) return nullptr;
  if (!url.starts_with("http://") && !url.starts_with("https://")) {
    section.Reject("url", "must start with http:// or https://");
  }
  if (credentials.access_key.empty() || credentials.secret_key.empty()) {
    section.Reject("url", "needs access_key_file and secret_key_file, or their _env forms");
  }
  return std::make_shared<BucketStore>(std::string(absl::StripSuffix(url, "/")),
                                       std::move(credentials));
}

// Gives the size of its file system.
int64_t MakeStoreFolder(const config::Section& section, const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  const uintmax_t capacity = error ? 0 : fs::space(folder, error).capacity;
  if (!error) return static_cast<int64_t>(capacity);
  section.Reject("folder", absl::StrCat("cannot be made: ", error.message()));
  return 0;
}

}  // namespace

StoreSettings ReadStoreSettings(const config::Section& section) {
  StoreSettings settings{.store = ReadBucket(section)};
  if (const auto folder = section.Path("folder"); folder && !settings.store) {
    settings.max_bytes = MakeStoreFolder(section, *folder) / 2;
    settings.store = std::make_shared<FolderStore>(*folder);
  }
  const auto read_mebibytes = [&](std::string_view key, int64_t& bytes) {
    bytes = section.Integer(key, bytes >> 20, {.min = 1, .max = int64_t{1} << 40}) << 20;
  };
  read_mebibytes("quota_mib", settings.quota_bytes);
  read_mebibytes("max_mib", settings.max_bytes);
  return settings;
}

}  // namespace tollbox::gateway
