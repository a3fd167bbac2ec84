#include "cmd/options/sbx.h"

#include "cmd/network/ports.h"
#include "cmd/options/variables.h"
#include "sandbox/named.h"
#include "util/text.h"
#include "vm/guest/users.h"
#include "vm/mounts/spec.h"

const struct opt_group agent_option_group = {
	.title = "Agent",
	.options =
		(const struct opt[]){
			{ "agent", 0, "AGENT",
			  "Install pi, claude or codex, and let it reach its API",
			  .choices = "pi claude codex" },
			{ "os", 0, "OS", "Without --image, start from debian, ubuntu or alpine",
			  .choices = "debian ubuntu alpine" },
			{ "install-timeout", 0, "SECONDS",
			  "Give up on the install after this long" },
			{ "name", 0, "NAME", "The sandbox, in place of the operand" },
			{ 0 },
		},
};

const struct opt_group project_option_group = {
	.title = "Project",
	.options =
		(const struct opt[]){
			{ "project-path", 0, "DIR",
			  "Share it at its own path and start there; makes each --mount writable",
			  COMPLETE_DIRECTORY },
			{ "writable-mounts", 0, NULL, "Let writes to each --mount reach the host" },
			{ 0 },
		},
};

const struct opt_group attachment_option_group = {
	.title = "Attaching",
	.options =
		(const struct opt[]){
			{ "run-user", 0, "USER", "Run as this user, who is added if missing" },
			{ "root", 0, NULL, "Run as root, whatever the config says" },
			{ "env", 'e', "KEY[=VALUE]", "Pass on a variable, or set one; repeatable" },
			{ "git-config", 0, NULL, "Pass on git's name, email and habits (default)" },
			{ "no-git-config", 0, NULL, "Do not" },
			{ "copy-host-credentials", 0, NULL,
			  "Copy the agent's login into the guest" },
			{ "no-copy-host-credentials", 0, NULL, "Do not (default)" },
			{ "auth-port", 0, NULL,
			  "Carry a browser's sign-in to the agent (default)" },
			{ "no-auth-port", 0, NULL, "Do not" },
			{ "auth-host-port", 0, "N", "That port here (default 1455)" },
			{ "auth-guest-port", 0, "N", "That port in the guest (default 1455)" },
			{ "stop-on-exit", 0, NULL,
			  "Stop it if this started it and it is idle (default)" },
			{ "keep-running", 0, NULL, "Leave it running" },
			{ 0 },
		},
};

const struct opt_group outcome_option_group = {
	.title = "Afterwards",
	.options =
		(const struct opt[]){
			{ "attach", 0, NULL, "Start the agent (default for run)" },
			{ "no-attach", 0, NULL, "Only leave the sandbox running" },
			{ "write-config", 0, NULL,
			  "Add the name and these options to the project's config" },
			{ "no-write-config", 0, NULL, "Write no .esq.toml" },
			JSON_OPTION,
			{ 0 },
		},
};

bool args_switch(const struct args *args, const char *on, const char *off, bool usual)
{
	for (size_t i = args->given_count; i--;) {
		const char *name = args->given[i].opt->name;

		if (streq(name, on) || streq(name, off))
			return streq(name, on);
	}
	return usual;
}

static bool read_auth_port(struct sandbox_settings *settings, const struct args *args,
			   struct err *err)
{
	uint64_t host = DEFAULT_AUTH_PORT, guest = DEFAULT_AUTH_PORT;

	if (!args_uint(args, "auth-host-port", 1, UINT16_MAX, &host, err) ||
	    !args_uint(args, "auth-guest-port", 1, UINT16_MAX, &guest, err))
		return false;
	if (args_switch(args, "auth-port", "no-auth-port", true))
		settings->auth_host_port = (uint16_t)host;
	settings->auth_guest_port = (uint16_t)guest;
	return true;
}

bool sandbox_settings_from_args(struct sandbox_settings *settings, const struct args *args,
				struct err *err)
{
	AUTO(strlist_release) struct strlist env = { 0 };
	const char *agent = args_value(args, "agent"), *name = args_value(args, "name");
	const char *user = args_flag(args, "root") ? "root" : args_value(args, "run-user");

	*settings = (struct sandbox_settings){
		.user = user,
		.env = args_values(args, "env"),
		.git_config = args_switch(args, "git-config", "no-git-config", true),
		.copy_credentials = args_switch(args, "copy-host-credentials",
						"no-copy-host-credentials", false),
		.stop_on_exit = args_switch(args, "stop-on-exit", "keep-running", true),
	};
	if (user && !users_check_name(user, err))
		return err_set(err, ERR_USAGE, "'%s' cannot name a user", user);
	return (!agent || (settings->preset = preset_find(agent, err))) &&
	       (!name || named_check_name(name, err)) && add_variables(&env, settings->env, err) &&
	       args_seconds(args, "install-timeout", &settings->install_timeout_ms, err) &&
	       read_auth_port(settings, args, err);
}

bool is_mount_option(const char *name)
{
	return skip_prefix(name, "mount") || streq(name, "project-path");
}

bool has_sbx_mounts(const struct args *args)
{
	return args_flag(args, "mount") || args_flag(args, "project-path");
}

struct mount_list {
	const char *option;
	struct strlist words, names, places;
};

/* sbx's mounts have no names, so two with the same last component must not clash. */
static char *unused_name(const struct strlist *names, const char *wanted)
{
	char *name = xstrdup(wanted);

	for (unsigned number = 2; strlist_contains(names, name); number++) {
		free(name);
		name = xasprintf("%.*s-%u", MOUNT_NAME_MAX - 4, wanted, number);
	}
	return name;
}

static bool add_mount(struct mount_list *list, const char *text, struct err *err)
{
	AUTO(mount_words_release) struct mount_words words = { 0 };
	AUTO(mount_spec_release) struct mount_spec spec = { 0 };

	if (!mount_words_parse(&words, text, err))
		return false;
	if (!words.guest)
		words.guest = realpath(words.path, NULL);
	if (!mount_spec_resolve(&spec, &words, false, false, err))
		return false;

	AUTO(free) char *place = xasprintf("%s:%s%s", spec.host_path, spec.targets.items[0],
					   spec.read_only ? ":ro" : "");
	AUTO(free) char *name = unused_name(&list->names, spec.name);

	if (strlist_contains(&list->places, place))
		return true;
	strlist_add(&list->places, place);
	strlist_add(&list->names, name);

	/* Not --mount-ro, which the next --mount would not replace. */
	strlist_printf(&list->words, "--%s=%s=%s", spec.read_only ? "mount-rw" : list->option, name,
		       place);
	return true;
}

bool sandbox_definition(struct definition *definition, const struct args *args, struct err *err)
{
	const char *project = args_value(args, "project-path");
	struct mount_list list = { project || args_flag(args, "writable-mounts") ? "mount-rw"
										 : "mount-cow" };
	bool valid = definition_from_args(definition, args, err) &&
		     (!project || add_mount(&list, project, err));

	for (const char *const *text = args_values(args, "mount"); valid && *text; text++)
		valid = add_mount(&list, *text, err);

	/* The first mount is where commands start. */
	definition_drop_option(definition, "--mount");
	strlist_add_all(&list.words, strlist_vector(&definition->options));
	strlist_release(&definition->options);
	definition->options = list.words;
	strlist_release(&list.names);
	strlist_release(&list.places);
	for (const char *const *kept = STRINGS("agent", "run-user"); *kept; kept++)
		if (args_value(args, *kept))
			strlist_printf(&definition->options, "--%s=%s", *kept,
				       args_value(args, *kept));
	return valid;
}

static bool read_definition(struct definition *definition, const char *name)
{
	struct err ignored;
	AUTO(free) char *dir = named_exists(name) ? named_find(name, &ignored) : NULL;

	return dir && definition_read(definition, dir, &ignored);
}

bool sandbox_is_foreign(const char *name)
{
	AUTO(definition_release) struct definition definition = { 0 };
	AUTO(free) char *here = getcwd(NULL, 0);

	return read_definition(&definition, name) && !(here && streq(here, definition.directory));
}

bool sandbox_reaches_out(const char *name)
{
	const char *const *signs = STRINGS("--agent", "--allow", "--proxy", "--network=full",
					   "--publish", "--guest-port", "--env");
	AUTO(definition_release) struct definition definition = { 0 };

	if (!read_definition(&definition, name))
		return false;
	for (; *signs; signs++)
		for (size_t i = 0; i < definition.options.count; i++)
			if (skip_prefix(definition.options.items[i], *signs))
				return true;
	return false;
}
