/* The options of the commands that follow sbx: run, shell, create and recreate. */
#ifndef ESQ_CMD_OPTIONS_SBX_H
#define ESQ_CMD_OPTIONS_SBX_H

#include "cmd/coding_agents/presets.h"
#include "cmd/options/spec.h"

/* --name, --agent, --os, --install-timeout. */
extern const struct opt_group agent_option_group;

/* --project-path, --writable-mounts. */
extern const struct opt_group project_option_group;

/* What holds for one attachment of a coding agent or a shell to the sandbox. */
extern const struct opt_group attachment_option_group;

/* Whether to attach, and whether to write the project's config. They have no keys. */
extern const struct opt_group outcome_option_group;

#define SANDBOX_OPTION_GROUPS \
	&agent_option_group, &project_option_group, &attachment_option_group, SPEC_OPTION_GROUPS

/* Strings are borrowed from the arguments. */
struct sandbox_settings {
	const struct preset *preset; /* NULL if no agent was named */
	const char *user; /* NULL if none was named */
	const char *const *env;
	bool git_config, copy_credentials, stop_on_exit;
	uint16_t auth_host_port, auth_guest_port; /* the first is 0 for no auth port */
	int64_t install_timeout_ms; /* 0 for the default */
};

/* The sandbox, unless it is NULL, gives the defaults. */
bool sandbox_settings_from_args(struct sandbox_settings *settings, const struct args *args,
				const struct sandbox_spec *sandbox, struct err *err);

/* Which of two opposite switches came last, or usual if neither was given. */
bool args_switch(const struct args *args, const char *on, const char *off, bool usual);

/* Whether the option's value is a directory to share. */
bool is_mount_option(const char *name);

/* Whether --mount or --project-path was given, which speak for all that the guest may write to. */
bool has_sbx_mounts(const struct args *args);

/* Like spec_from_args, with those two as sbx means them, and the coding agent and its user. */
bool sbx_spec_from_args(struct sandbox_spec *spec, const struct args *args, struct err *err);

/* Whether a sandbox of that name exists and was made in another directory than the current one. */
bool sandbox_is_foreign(const char *name);

/* Whether one of that name exists and has a network, a port, a key or variables. */
bool sandbox_reaches_out(const char *name);

#endif
