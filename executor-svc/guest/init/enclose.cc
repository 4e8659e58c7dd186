#include "executor-svc/guest/init/enclose.h"

#include <sched.h>
#include <unistd.h>

#include <cstdio>

#include "executor-svc/guest/init/user_map.h"

namespace tollbox::executor::guest {

int ExecuteEnclosed(char** argv) {
  if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0 || !MapUser("0 1000 1")) {
    perror("tollbox-init: cannot make a user namespace");
    return 1;
  }
  execv(argv[0], argv);
  perror(argv[0]);
  return 1;
}

}  // namespace tollbox::executor::guest
