#pragma once

#include "cli/framework/command.h"

// Each of these is in the file of its name, and adds that file's commands.
namespace tollbox::cli {

void AddUp(Commands& all);
void AddInit(Commands& all);
void AddDoctor(Commands& all);
void AddImages(Commands& all);
void AddRun(Commands& all);
void AddCall(Commands& all);
void AddShell(Commands& all);
void AddSession(Commands& all);
void AddSnapshot(Commands& all);
void AddMcp(Commands& all);
void AddVerify(Commands& all);
void AddJobs(Commands& all);
void AddKeys(Commands& all);
void AddPolicy(Commands& all);
void AddApprovals(Commands& all);
void AddSessions(Commands& all);
void AddRestrictions(Commands& all);
void AddAudit(Commands& all);

// In the order that --help lists them.
inline Commands AllCommands() {
  Commands all;
  for (const auto add : {AddUp, AddInit, AddDoctor, AddImages, AddRun, AddCall, AddShell,
                         AddSession, AddSnapshot, AddMcp, AddVerify, AddJobs, AddKeys, AddPolicy,
                         AddApprovals, AddSessions, AddRestrictions, AddAudit}) {
    add(all);
  }
  return all;
}

}  // namespace tollbox::cli
