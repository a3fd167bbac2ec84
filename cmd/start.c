#include <sys/stat.h>

#include "cmd/lifecycle/named.h"
#include "cmd/lifecycle/run_owner.h"
#include "cmd/options/definition.h"
#include "sandbox/named.h"
#include "sandbox/presence.h"
#include "util/files.h"
#include "vm/history.h"

/* If the directory is gone, relative paths must fail too, and not name something else. */
static bool enter_directory(const char *directory, const struct owner *owner, struct err *err)
{
	AUTO(free) char *nowhere = path_join(owner->dir, "nowhere");

	if (chdir(directory) == 0)
		return true;
	mkdir(nowhere, 0700);
	return (chdir(nowhere) == 0 && rmdir(nowhere) == 0) ||
	       err_sys(err, errno, "cannot enter %s", directory);
}

/* What the process that named_start makes does. */
static bool be_the_owner(struct owner *owner, const char *checkpoint, struct err *err)
{
	AUTO(definition_release) struct definition definition = { 0 };
	AUTO(args_release) struct args args = { 0 };
	AUTO(free) char *image = pinned_image_dir(owner->dir);
	struct owner_options owner_options = { .port = NO_PORT };

	if (!definition_read(&definition, owner->dir, err) ||
	    !enter_directory(definition.directory, owner, err) ||
	    !definition_to_options(&definition, &args, &owner_options.vm, err) ||
	    !check_mount_links(&owner_options.vm.mounts, err)) {
		owner_announce(owner, NULL, err);
		return false;
	}
	owner_options.vm.mounts.stored = true;
	owner_options.vm.image = image;
	owner_options.vm.recipe = (struct recipe_options){ 0 };
	owner_options.vm.name = path_name(owner->dir);
	owner_options.vm.checkpoint = checkpoint;
	return run_owner(owner, &owner_options, err);
}

static bool start_from(const struct client *client, const char *checkpoint, struct err *err)
{
	AUTO(owner_release) struct owner *owner = named_claim_stopped(client->dir, err);

	if (!owner && err->kind == ERR_CONFLICT)
		return err_hint(err, "use: esq revert %s %s", client->name, checkpoint);
	return owner && start_claimed(owner, checkpoint, err);
}

static int start_run(const struct args *args, struct err *err)
{
	AUTO(owner_release) struct owner *inherited = owner_inherit();
	const char *checkpoint = args_value(args, "from");

	if (inherited)
		return log_outcome(be_the_owner(inherited, checkpoint, err), err);

	AUTO(client_free) struct client *client = locate_named(args_operand(args, 0), err);

	if (!client)
		return -1;
	client_join(client, &(struct err){ 0 });
	if (!(checkpoint ? start_from(client, checkpoint, err) : ensure_running(client, err)))
		return -1;
	presence_mark(client->dir, MARK_KEPT);
	print_running(args, client->name);
	return 0;
}

const struct command cmd_start = {
	.name = "start",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "Start a stopped sandbox",
	.description =
		"It boots from its disk, with the options that it was created with. What was\n"
		"unmounted, hidden or taken out of its policy since then stays so.",
	.options =
		(const struct opt[]){
			{ "from", 0, "TAG", "Go on from this checkpoint, as `esq revert` does" },
			JSON_OPTION,
			{ 0 },
		},
	.run = start_run,
};
