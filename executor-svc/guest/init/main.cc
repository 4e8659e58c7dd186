// tollbox-init: the init as a program of its own, and the helpers that it starts.
#include <malloc.h>

#include "executor-svc/guest/helpers/archive.h"
#include "executor-svc/guest/helpers/cell.h"
#include "executor-svc/guest/helpers/watch.h"
#include "executor-svc/guest/init/enclose.h"
#include "executor-svc/guest/init/init.h"

int main(int argc, char** argv) {
  namespace guest = tollbox::executor::guest;
  const std::string_view flag = argc > 1 ? argv[1] : "";
  if (argc > 2 && flag == guest::kEncloseFlag) return guest::ExecuteEnclosed(argv + 2);
  if (argc == 4 && flag == guest::kCellFlag) return guest::RunCell(argv[2], argv[3]);
  if (argc == 3 && (flag == guest::kWatchFlag || flag == guest::kWatchTreeFlag))
    return guest::WatchFolder(argv[2], flag == guest::kWatchTreeFlag);
  if (flag == guest::kSurveyFlag) return guest::SurveyFiles();
  if (flag == guest::kPackFlag) return guest::PackFiles();
  if (flag == guest::kUnpackFlag) return guest::UnpackFiles();
  // Or each piece of a file would be given new pages, which costs more than moving it.
  for (const int threshold : {M_MMAP_THRESHOLD, M_TRIM_THRESHOLD})
    mallopt(threshold, 4 * guest::kFilePieceBytes);
  return guest::RunInit({argv + 1, argv + argc});
}
