#include "cli/command.h"
#include "cli/commands/incidents.h"

namespace tollbox::cli {

std::vector<std::unique_ptr<Command>> AllCommands() {
  std::vector<std::unique_ptr<Command>> commands;
  commands.push_back(MakeUpCommand());
  commands.push_back(MakeInitCommand());
  commands.push_back(MakeDoctorCommand());
  commands.push_back(MakeRunCommand());
  commands.push_back(MakeCallCommand());
  commands.push_back(MakeMcpCommand());
  commands.push_back(MakeVerifyCommand());
  commands.push_back(MakeLogFollowCommand());
  commands.push_back(MakeLogKeygenCommand());
  commands.push_back(MakeJobsCommand());
  commands.push_back(MakeJobsShowCommand());
  commands.push_back(MakeRevenueCommand());
  commands.push_back(MakeKeysCreateCommand());
  commands.push_back(MakeKeysListCommand());
  commands.push_back(MakeKeysRevokeCommand());
  commands.push_back(MakeKeysSetPolicyCommand());
  commands.push_back(MakePolicyCheckCommand());
  commands.push_back(MakePolicyExplainCommand());
  commands.push_back(MakeApprovalsListCommand());
  commands.push_back(MakeApprovalsDecideCommand(/*approve=*/true));
  commands.push_back(MakeApprovalsDecideCommand(/*approve=*/false));
  commands.push_back(MakeSessionsListCommand());
  commands.push_back(MakeSessionsKillCommand());
  commands.push_back(MakeBlockCommand());
  commands.push_back(MakeUnblockCommand());
  commands.push_back(MakePauseCommand());
  commands.push_back(MakeResumeCommand());
  commands.push_back(MakeRestrictionsCommand());
  commands.push_back(MakeAuditCommand());
  commands.push_back(MakeRefundCommand());
  return commands;
}

}  // namespace tollbox::cli
