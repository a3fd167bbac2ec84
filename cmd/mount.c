/* esq mount and esq unmount. */
#include "cmd/cli/output.h"
#include "cmd/options/mounts.h"
#include "sandbox/edit.h"
#include "util/text.h"
#include "vm/mounts/spec.h"

static void add_row(struct strlist *cells, const char *name, const cJSON *mount)
{
	strlist_add(cells, name ? name : "");
	for (const char *const *key = STRINGS("mode", "guestPath", "hostPath"); *key; key++) {
		const char *cell = json_string(json_get(mount, *key));

		strlist_add(cells, cell ? cell : "");
	}
}

static void print_mounts(const cJSON *mounts)
{
	AUTO(strlist_release) struct strlist cells = { 0 };
	const cJSON *mount;

	strlist_add_all(&cells, STRINGS("NAME", "MODE", "GUEST", "HOST"));

	size_t columns = cells.count;

	cJSON_ArrayForEach(mount, mounts) {
		add_row(&cells, json_string(json_get(mount, "name")), mount);
		if (json_get(mount, "gitDirectory"))
			add_row(&cells, "(its git)", json_get(mount, "gitDirectory"));
	}
	print_table(&cells, columns);
}

/* Each of these routes answers with the mounts that there are afterwards. */
static int ask(const struct args *args, const char *sandbox, const char *path, const cJSON *body,
	       struct err *err)
{
	AUTO(client_free) struct client *client = client_require(sandbox, err);
	AUTO(cJSON_Delete) cJSON *reply =
		client ? client_request(client, body ? "POST" : "GET", path, body, err) : NULL;

	if (reply && args_flag(args, "json"))
		print_json(reply);
	else if (reply && !body)
		print_mounts(json_get(reply, "mounts"));
	return status_of(reply);
}

static const char *sandbox_operand(const struct args *args)
{
	return args->operand_count == 2 ? args->operands[0] : NULL;
}

/* With its suffix, or the route would take a second one for it. */
static bool add_guest_path(cJSON *body, const struct mount_words *words, struct err *err)
{
	AUTO(free) char *text = xasprintf("%s%s", words->guest,
					  words->says_ro   ? ":ro"
					  : words->says_rw ? ":rw"
							   : "");

	return add_path_field(body, "guestPath", text, err);
}

static int mount_run(const struct args *args, struct err *err)
{
	AUTO(mount_words_release) struct mount_words words = { 0 };
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();
	bool lists = args_flag(args, "list") || !args->operand_count;

	for (size_t i = 0; lists && i < args->given_count; i++) {
		const char *name = args->given[i].opt->name;

		if (args->given[i].group != &common_option_group && !streq(name, "list") &&
		    !streq(name, "json"))
			return status_of(
				err_set(err, ERR_USAGE, "--%s needs a PATH to mount", name));
	}
	if (lists && args->operand_count == 2)
		return status_of(err_set(err, ERR_USAGE, "--list takes no PATH"));
	if (lists)
		return ask(args, args_operand(args, 0), "/mounts", NULL, err);
	if (!mount_words_parse(&words, args->operands[args->operand_count - 1], err) ||
	    !add_path_field(body, "hostPath", words.path, err) ||
	    (words.guest && !add_guest_path(body, &words, err)))
		return -1;
	if (words.says_rw && args_flag(args, "read-only"))
		return status_of(err_set(err, ERR_USAGE, "--read-only contradicts :rw"));
	if (words.name)
		json_add_string(body, "name", words.name);
	json_add_string(body, "mode", words.says_ro || args_flag(args, "read-only") ? "ro" : "rw");
	json_add_bool(body, "preservePaths", args_flag(args, "preserve-paths"));
	json_add_strings(body, "hide", args_values(args, "hide"));
	json_add_strings(body, "guestOnly", args_values(args, "guest-only"));
	return ask(args, sandbox_operand(args), "/esq/v1/mount", body, err);
}

static int unmount_run(const struct args *args, struct err *err)
{
	const char *which = args->operands[args->operand_count - 1];
	bool is_relative_path = *which == '.' || (*which != '/' && strchr(which, '/'));
	AUTO(free) char *path = is_relative_path ? realpath(which, NULL) : NULL;
	AUTO(client_free) struct client *client = client_use(sandbox_operand(args), err);
	AUTO(cJSON_Delete) cJSON *reply =
		client ? edit_unmount(client, path ? path : which, err) : NULL;

	if (reply && args_flag(args, "json"))
		print_json(reply);
	return status_of(reply);
}

const struct command cmd_mount = {
	.name = "mount",
	.operands = "[NAME] [[MOUNT=]PATH[:GUEST][:ro]]",
	.max_operands = 2,
	.complete = COMPLETE_DIRECTORY,
	.summary = "Share a host directory with a running sandbox",
	.description =
		"PATH appears at /mnt/MOUNT, or at GUEST. MOUNT defaults to the last name in\n"
		"the path. The mount outlasts a stop. With no PATH, lists the sandbox's mounts.",
	.options =
		(const struct opt[]){
			{ "read-only", 'r', NULL, "Refuse the guest's writes" },
			{ "preserve-paths", 0, NULL, "Show the mount at its host path too" },
			{ "list", 'l', NULL, "List the mounts of the sandbox NAME" },
			JSON_OPTION,
			{ 0 },
		},
	.groups = (const struct opt_group *const[]){ &mount_pattern_option_group, NULL },
	.run = mount_run,
};

const struct command cmd_unmount = {
	.name = "unmount",
	.alias = "umount",
	.operands = "[NAME] MOUNT",
	.min_operands = 1,
	.max_operands = 2,
	.complete = COMPLETE_DIRECTORY,
	.summary = "Take a host directory away from a sandbox",
	.description =
		"MOUNT is a mount's name, its guest path or its host path. Programs that still\n"
		"use it get errors from then on.",
	.options = (const struct opt[]){ JSON_OPTION, { 0 } },
	.run = unmount_run,
};
