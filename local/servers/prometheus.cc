#include "local/servers/prometheus.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "common/files/files.h"
#include "common/http_client/http_client.h"
#include "libs/json/json.h"
#include "local/supervisor/data_folder.h"

namespace tollbox::local {
namespace {

using json::Array;
using json::Object;

std::filesystem::path Shipped() {
  return files::ProgramFolder().parent_path() / "share/monitoring";
}

json::Value Configuration(const json::Value& metrics_urls) {
  Array targets;
  for (const auto& [service, url] : *metrics_urls.AsObject()) {
    const std::string_view address =
        absl::StripSuffix(absl::StripPrefix(url.Text(), "http://"), "/metrics");
    // Ports change at each start, which would otherwise begin new series.
    const json::Value labels = Object{{"service", service}, {"instance", service}};
    targets.emplace_back(Object{{"targets", Array{address}}, {"labels", labels}});
  }
  const json::Value job = Object{{"job_name", "tollbox"}, {"static_configs", std::move(targets)}};
  return Object{{"global", Object{{"scrape_interval", "5s"}, {"evaluation_interval", "5s"}}},
                {"rule_files", Array{"rules.yaml"}},
                {"scrape_configs", Array{job}}};
}

absl::StatusOr<process::Command> Prepare(const Prometheus& server,
                                         const json::Value& metrics_urls) {
  ABSL_RETURN_IF_ERROR(MakePrivateFolder(server.folder));
  // Copied, since Prometheus would take a bracket in our own path for a pattern.
  ABSL_ASSIGN_OR_RETURN(const std::string rules, files::Read(files::ProgramFolder().parent_path() /
                                                             "share/monitoring/rules.yaml"));
  ABSL_RETURN_IF_ERROR(files::WriteAtomically(server.folder / "rules.yaml", rules));
  ABSL_RETURN_IF_ERROR(files::WriteAtomically(server.folder / "prometheus.yaml",
                                              json::WritePretty(Configuration(metrics_urls))));
  return process::Command{
      .argv = {server.program, "--config.file=prometheus.yaml", "--storage.tsdb.path=samples",
               "--storage.tsdb.retention.size=1GB",
               absl::StrCat("--web.listen-address=127.0.0.1:", server.port),
               "--web.external-url=" + server.Url(), "--web.user-assets=" + Shipped().string(),
               // By default any web page may read it.
               "--web.cors.origin=^$"},
      .working_directory = server.folder};
}

absl::Status CheckReady(const std::string& url) {
  ABSL_ASSIGN_OR_RETURN(const http_client::Response reply,
                        http_client::Send({.url = url + "/-/ready", .timeout = absl::Seconds(1)}));
  return reply.status == 200 ? absl::OkStatus() : absl::UnavailableError(reply.body);
}

}  // namespace

std::string Prometheus::Url() const { return absl::StrCat("http://127.0.0.1:", port); }

std::string Prometheus::GraphsUrl() const { return Url() + "/user/graphs/"; }

Program Prometheus::AsProgram(json::Value metrics_urls) const {
  return {
      .name = "prometheus",
      .prepare = [server = *this, urls = std::move(metrics_urls)] { return Prepare(server, urls); },
      .probe = [url = Url()] { return CheckReady(url); }};
}

}  // namespace tollbox::local
