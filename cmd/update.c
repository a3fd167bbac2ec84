#include "cmd/cli/output.h"
#include "cmd/lifecycle/create.h"
#include "cmd/lifecycle/named.h"
#include "cmd/options/variables.h"
#include "sandbox/edit.h"
#include "sandbox/spec_file.h"
#include "util/text.h"
#include "vm/qemu/accel.h"

static void add_key(struct strlist *keys, const struct spec_field *field)
{
	if (!strlist_contains(keys, field->key))
		strlist_add(keys, field->key);
}

static bool read_resets(struct strlist *keys, const struct args *args, struct err *err)
{
	for (const char *const *name = args_values(args, "reset"); *name; name++) {
		const struct spec_field *field = field_of_option(*name + strspn(*name, "-"));

		if (!field) {
			err_set(err, ERR_USAGE, "--reset takes the name of an option, not '%s'",
				*name);
			return err_hint(err, "write, for example, --reset hide");
		}
		if (field->kind == FIELD_MOUNTS && !has_suffix(*name, "mount")) {
			err_set(err, ERR_USAGE, "--reset cannot take away the mounts of one kind");
			return err_hint(err, "use `esq unmount`, or --reset mount for all of them");
		}
		add_key(keys, field);
		if (field == SPEC_FIELD(grants.allow)) {
			add_key(keys, SPEC_FIELD(grants.rules));
			add_key(keys, SPEC_FIELD(grants.deny));
		}
	}
	return true;
}

static bool read_wanted(struct sandbox_spec *wanted, const struct args *args,
			const struct sandbox_spec *now, const struct strlist *reset,
			struct err *err)
{
	if (!strlist_contains(reset, SPEC_FIELD(grants.preserve_paths)->key))
		wanted->grants.preserve_paths = now->grants.preserve_paths;
	if (!spec_from_args(wanted, args, err))
		return false;
	spec_set_text(&wanted->directory, NULL);
	strlist_add_all(&wanted->defaults.env, args_values(args, "env"));
	spec_set_text(&wanted->defaults.cwd, args_value(args, "workdir"));
	shield_keys(&wanted->defaults.env, now);

	/* So that the next `esq run` leaves them alone. */
	for (size_t i = 0; i < wanted->grants.mounts.count; i++)
		wanted->grants.mounts.items[i].of_project = false;
	return !(now->grants.mounts.count || wanted->grants.mounts.count) ||
	       shield_policy(wanted, now->directory, err);
}

static bool asks_for_nothing(const struct args *args)
{
	for (size_t i = 0; i < args->given_count; i++)
		if (args->given[i].group != &common_option_group &&
		    !streq(args->given[i].opt->name, "json"))
			return false;
	return true;
}

static int update_run(const struct args *args, struct err *err)
{
	AUTO(spec_release) struct sandbox_spec now = { 0 };
	AUTO(spec_release) struct sandbox_spec wanted = { 0 };
	AUTO(strlist_release) struct strlist reset = { 0 };

	if (asks_for_nothing(args)) {
		err_set(err, ERR_USAGE, "nothing was given to change");
		return status_of(err_hint(err, "try: esq update NAME --memory 4G"));
	}

	AUTO(client_free) struct client *client = client_use(args_operand(args, 0), err);

	if (!client || !spec_read(&now, client->dir, err) || !read_resets(&reset, args, err) ||
	    !read_wanted(&wanted, args, &now, &reset, err))
		return -1;
	if (args_flag(args, "cow-owner"))
		add_key(&reset, SPEC_FIELD(grants.cow_owner));

	AUTO(cJSON_Delete) cJSON *reply = edit_update(client, &wanted, &reset, err);

	if (reply && args_flag(args, "json"))
		print_json(reply);
	return status_of(reply);
}

const struct command cmd_update = {
	.name = "update",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "Change a sandbox's size, mounts, network or labels, and keep its disk",
	.description = "An option that can be repeated adds to what the sandbox has; any other "
		       "replaces its\n"
		       "value. A running sandbox takes labels, mounts, patterns, origins and "
		       "published ports.\n"
		       "Stop it for the rest. A disk can only grow.\n"
		       "  esq update box --memory 4G --disk-size 64G",
	.options =
		(const struct opt[]){
			{ "reset", 0, "OPTION",
			  "First undo all that this option gave, such as hide; repeatable" },
			{ "cpus", 0, "N", "Virtual CPUs" },
			{ "memory", 'm', "SIZE", "Memory, such as 2048 (MiB) or 2G" },
			{ "disk-size", 0, "SIZE", "A larger size for the disk" },
			{ "accel", 0, "KIND", "How to run the CPUs", .choices = ACCEL_NAMES },
			{ "display", 0, NULL, "Add a screen, a keyboard and a mouse" },
			{ "boot-timeout", 0, "SECONDS", "Give up on a boot after this long" },
			{ "env", 'e', "KEY[=VALUE]",
			  "Give every command this variable; repeatable" },
			ENV_FILE_OPTION,
			{ "workdir", 'w', "DIR", "Start every command in this directory" },
			JSON_OPTION,
			{ 0 },
		},
	.groups =
		(const struct opt_group *const[]){ &label_option_group, &network_option_group,
						   &mount_option_group, &mount_pattern_option_group,
						   &server_option_group, &ready_option_group,
						   &store_option_group, NULL },
	.run = update_run,
};
