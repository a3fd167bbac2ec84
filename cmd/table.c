/* Every command, in the order that help lists them. After a change, run `make completions`. */
#include "cmd/options/rules.h"

/* clang-format off */
#define COMMANDS(ROW) \
	ROW(cmd_exec) \
	ROW(cmd_job) \
	ROW(cmd_connect) \
	ROW(cmd_serve) \
	ROW(cmd_mcp) \
	ROW(cmd_gateway) \
	ROW(cmd_run) \
	ROW(cmd_shell) \
	ROW(cmd_create) \
	ROW(cmd_start) \
	ROW(cmd_stop) \
	ROW(cmd_rm) \
	ROW(cmd_update) \
	ROW(cmd_recreate) \
	ROW(cmd_ls) \
	ROW(cmd_inspect) \
	ROW(cmd_logs) \
	ROW(cmd_save) \
	ROW(cmd_checkpoint) \
	ROW(cmd_revert) \
	ROW(cmd_fork) \
	ROW(cmd_export) \
	ROW(cmd_import) \
	ROW(cmd_diff) \
	ROW(cmd_apply) \
	ROW(cmd_discard) \
	ROW(cmd_image) \
	ROW(cmd_doctor) \
	ROW(cmd_network) \
	ROW(cmd_user) \
	ROW(cmd_desktop) \
	ROW(cmd_mount) \
	ROW(cmd_unmount) \
	ROW(cmd_cp) \
	ROW(cmd_shell_prefix) \
	ROW(cmd_completion) \
	ROW(cmd_help)
/* clang-format on */

#define DECLARE(name) extern const struct command name;
#define ADDRESS(name) &(name),

COMMANDS(DECLARE)

const struct command esq_command = {
	.name = "esq",
	.summary = "Run commands in a Linux VM that starts from a warm snapshot",
	.description = "Try it:\n"
		       "  esq exec -- uname -a",
	.options =
		(const struct opt[]){
			{ "version", 'V', NULL, "Show esq's version" },
			{ 0 },
		},
	.subcommands = (const struct command *const[]){ COMMANDS(ADDRESS) NULL },
	.check = check_option_rules,
};
