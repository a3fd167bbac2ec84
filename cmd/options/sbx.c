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
			ENV_FILE_OPTION,
			{ "workdir", 'w', "DIR", "Start in this directory of the guest" },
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

static uint16_t port_or_default(int64_t port)
{
	return port ? (uint16_t)port : DEFAULT_AUTH_PORT;
}

bool sandbox_settings_from_args(struct sandbox_settings *settings, const struct args *args,
				const struct sandbox_spec *sandbox, struct err *err)
{
	AUTO(strlist_release) struct strlist env = { 0 };
	AUTO(spec_release) struct sandbox_spec spec =
		sandbox ? spec_copy(sandbox) : (struct sandbox_spec){ 0 };
	const char *agent = args_value(args, "agent"), *name = args_value(args, "name");
	const char *user = args_flag(args, "root") ? "root" : args_value(args, "run-user");

	for (size_t i = 0; i < args->given_count; i++)
		if (args->given[i].group == &attachment_option_group &&
		    !spec_take_option(&spec, &args->given[i], err))
			return false;
	*settings = (struct sandbox_settings){
		.user = user,
		.env = args_values(args, "env"),
		.git_config = spec.attach.git_config != SWITCH_OFF,
		.copy_credentials = args_switch(args, "copy-host-credentials",
						"no-copy-host-credentials", false),
		.stop_on_exit = spec.attach.stop_on_exit != SWITCH_OFF,
		.auth_host_port = spec.attach.auth_port == SWITCH_OFF
					  ? 0
					  : port_or_default(spec.attach.auth_host_port),
		.auth_guest_port = port_or_default(spec.attach.auth_guest_port),
	};
	if (user && !users_check_name(user, err))
		return err_set(err, ERR_USAGE, "'%s' cannot name a user", user);
	return (!agent || (settings->preset = preset_find(agent, err))) &&
	       (!name || named_check_name(name, err)) && add_variables(&env, settings->env, err) &&
	       args_seconds(args, "install-timeout", &settings->install_timeout_ms, err);
}

bool is_mount_option(const char *name)
{
	return skip_prefix(name, "mount") || streq(name, "project-path");
}

bool has_sbx_mounts(const struct args *args)
{
	return args_flag(args, "mount") || args_flag(args, "project-path");
}

/* sbx's mounts have no names, so two with the same last component must not clash. */
static void make_name_unique(struct mount_spec *mount, const struct mount_list *others)
{
	AUTO(free) char *wanted = xstrdup(mount->name);

	for (unsigned number = 2; mount_list_find(others, mount->name); number++) {
		free(mount->name);
		mount->name = xasprintf("%.*s-%u", MOUNT_NAME_MAX - 4, wanted, number);
	}
}

static bool add_mount(struct sandbox_spec *spec, const char *text, bool is_writable,
		      struct err *err)
{
	AUTO(mount_words_release) struct mount_words words = { 0 };
	AUTO(mount_spec_release) struct mount_spec mount = { .of_project = true };
	struct mount_list *mounts = &spec->grants.mounts;

	if (!mount_words_parse(&words, text, err))
		return false;
	if (!words.guest)
		words.guest = realpath(words.path, NULL);
	if (!mount_spec_resolve(&mount, &words, false, false, err))
		return false;
	if (!is_writable && !mount.read_only)
		mount.read_only = mount.copy_on_write = true;

	const struct mount_spec *there = mount_list_find(mounts, mount.targets.items[0]);

	if (there && streq(there->host_path, mount.host_path) &&
	    streq(there->targets.items[0], mount.targets.items[0]) &&
	    streq(mount_mode_name(there), mount_mode_name(&mount)))
		return true;
	make_name_unique(&mount, mounts);
	mount_list_insert(mounts, mounts->count, &mount);
	return spec->grants.preserve_paths != SWITCH_ON ||
	       mount_spec_add_target(&mounts->items[mounts->count - 1], mount.host_path, err);
}

bool sbx_spec_from_args(struct sandbox_spec *spec, const struct args *args, struct err *err)
{
	const char *project = args_value(args, "project-path");
	bool is_writable = project || args_flag(args, "writable-mounts");

	/* The first mount is where commands start. */
	if (!spec_from_settings(spec, args, err) ||
	    (project && !add_mount(spec, project, true, err)))
		return false;
	for (const char *const *text = args_values(args, "mount"); *text; text++)
		if (!add_mount(spec, *text, is_writable, err))
			return false;
	spec_set_text(&spec->attach.coding_agent, args_value(args, "agent"));
	spec_set_text(&spec->attach.user, args_value(args, "run-user"));
	return spec_take_mounts(spec, args, false, err);
}

static bool read_spec(struct sandbox_spec *spec, const char *name)
{
	struct err ignored;
	AUTO(free) char *dir = named_exists(name) ? named_find(name, &ignored) : NULL;

	return dir && spec_read(spec, dir, &ignored);
}

bool sandbox_is_foreign(const char *name)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	AUTO(free) char *here = getcwd(NULL, 0);

	return read_spec(&spec, name) && !(here && streq(here, spec.directory));
}

bool sandbox_reaches_out(const char *name)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };

	if (!read_spec(&spec, name))
		return false;

	const struct network_options network = spec_network_options(&spec);

	return network.nic || network_needs_proxy(&network) || *network.published ||
	       *network.guest_ports || spec.attach.coding_agent || spec.defaults.env.count;
}
