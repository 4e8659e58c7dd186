#pragma once

#include <map>
#include <pqxx/pqxx>
#include <string>

#include "common/postgres/transaction.h"

// Only common/postgres includes this, and so libpqxx's headers.
namespace tollbox::postgres {

struct Connection {
  pqxx::connection link;
  // The name under which each statement's text is prepared.
  std::map<std::string, std::string, std::less<>> prepared;
};

struct Transaction::Impl {
  Connection& connection;
  pqxx::transaction_base& work;
};

}  // namespace tollbox::postgres
