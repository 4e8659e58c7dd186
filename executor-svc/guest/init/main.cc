// tollbox-init: the init as a program of its own.
#include "executor-svc/guest/init/enclose.h"
#include "executor-svc/guest/init/init.h"

int main(int argc, char** argv) {
  namespace guest = tollbox::executor::guest;
  if (argc > 2 && argv[1] == guest::kEncloseFlag) return guest::ExecuteEnclosed(argv + 2);
  return guest::RunInit({argv + 1, argv + argc});
}
