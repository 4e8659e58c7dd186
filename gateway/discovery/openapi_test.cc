
#include <gmock/gmock.h>

#include "gateway/discovery/catalog.h"
#include "libs/json/json.h"

namespace tollbox::gateway::discovery {
namespace {

using operations::Usage;
using testing::HasSubstr;
using testing::Not;

Catalog Selling() {
  Catalog catalog{.url = "https://tollbox.example", .usages = operations::Usages()};
  catalog.tariff.add_ways()->set_title("Coins");
  for (const Usage& usage : catalog.usages) {
    for (const std::string& name : usage.operation->price_classes) {
      (*catalog.tariff.mutable_prices())[name].set_amount(name == "exec" ? 0 : 25'000);
    }
  }
  return catalog;
}

TEST(OpenApi, HasEveryOperationWithItsExample) {
  const json::Value paths = OpenApi(Selling())["paths"];
  for (const Usage& usage : operations::Usages()) {
    const json::Value& body = paths[usage.route]["post"]["requestBody"]["content"];
    EXPECT_TRUE(body["application/json"]["examples"][usage.operation->name]["value"] ==
                usage.example)
        << "add " << usage.route << " to a file in openapi/";
  }
}

TEST(OpenApi, AsksPaymentOnlyWhereThereIsAPrice) {
  const json::Value paths = OpenApi(Selling())["paths"];
  EXPECT_EQ(paths["/exec/tool"]["post"]["x-payment-info"]["price"]["amount"].Text(), "0.025");
  for (const char* path : {"/exec", "/exec/simulate"}) {
    EXPECT_TRUE(paths[path]["post"]["x-payment-info"].IsNull()) << path;
    EXPECT_TRUE(paths[path]["post"]["responses"]["402"].IsNull()) << path;
  }
}

TEST(Documents, CanBeMadeWithEverythingHidden) {
  Catalog catalog = Selling();
  catalog.usages.clear();
  EXPECT_THAT(LlmsText(catalog), Not(HasSubstr("`POST /exec/tool`")));
  EXPECT_THAT(json::Write(PaidResources(catalog)), HasSubstr(R"("resources":[])"));
}

}  // namespace
}  // namespace tollbox::gateway::discovery
