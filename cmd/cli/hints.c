#include "cmd/cli/hints.h"

#include "util/files.h"
#include "util/text.h"

#define MAX_TAKERS_SHOWN 6

/* What other tools have, and what does its work here. The first row that fits counts. */
static const struct pointer {
	const char *path; /* of the command; NULL for any */
	const char *words; /* with spaces between */
	const char *hint;
} pointers[] = {
	{ "esq", "pull",
	  "--image NAME:TAG downloads on first use, and `esq image import NAME:TAG` does so now" },
	{ "esq", "build buildx", "build a Dockerfile with `esq image build DIR --name NAME`" },
	{ "esq", "images", "list them with `esq image ls`" },
	{ "esq", "rmi", "Docker's rmi is `esq image rm IMAGE` here" },
	{ "esq", "load", "add an image with `esq image import FILE`" },
	{ "esq", "commit", "`esq save NAME DIR` writes a disk that --image DIR starts from" },
	{ "esq", "top stats", "list a sandbox's processes with `esq exec NAME -- ps`" },
	{ "esq", "restart", "run `esq stop NAME`, and then `esq start NAME`" },
	{ "esq", "ps container", "list the sandboxes with `esq ls`" },
	{ "esq", "attach ssh", "open a shell with `esq shell NAME`" },
	{ "esq", "port", "`esq network status NAME` lists the published ports" },
	{ "esq", "volume", "share a folder of the host with --mount-rw, or with `esq mount`" },
	{ "esq", "info", "`esq doctor` describes this host" },
	{ "esq", "version", "run `esq --version`" },
	{ "esq image", "pull load", "add an image with `esq image import SOURCE`" },
	{ "esq image", "save", "write an image to a file with `esq image export`" },
	{ "esq image", "prune", "`esq image gc --dry-run` shows what is no longer needed" },

	{ "esq exec", "--name", "a VM that keeps its name comes from `esq create NAME`" },
	{ "esq run", "-d --detach",
	  "`esq create NAME --image IMAGE` starts a sandbox in the background" },
	{ "esq create", "-d --detach", "leave it out: a sandbox always runs in the background" },
	{ "esq create", "-i -t --interactive --tty",
	  "leave it out, and get a terminal afterwards with `esq shell NAME`" },
	{ "esq create", "--rm",
	  "--ttl stops a sandbox after a time, and `esq exec --rm` keeps nothing of its VM" },
	{ "esq shell", "--rm", "for a shell in a VM that is not kept: esq exec --rm -t -- sh" },
	{ "esq shell", "-u --user", "give the user to --run-user" },
	{ "esq run", "-u --user", "give the user to --run-user" },
	{ "esq create", "-u --user", "give the user to --run-user, or to `esq exec -u`" },
	{ "esq ls", "-f --filter", "pick sandboxes with --label KEY=VALUE" },
	{ "esq image build", "-t --tag", "name the image with --name" },
	{ NULL, "--volume", "write -v, or --mount-rw for writes that always reach the host" },
	{ NULL, "--platform", "choose the guest's CPU with --arch" },
	{ NULL, "--entrypoint", "name the program after `--` in `esq exec`" },
	{ NULL, "--hostname", "a sandbox's host name is its NAME" },
	{ NULL, "--privileged --cap-add", "leave it out: root has every privilege in the guest" },
	{ NULL, "--format", "where a command has --json, give its output to jq" },
};

/* A guess may be wrong, and people run what it says. */
static const char never_guessed[] = "rm remove recreate revert discard apply stop unmount gc "
				    "force delete reset no-keep kill undo redo held incomplete "
				    "trust-config";

static const char stray_hint[] = "a command and its arguments go after `--`";

static const char *find_pointer(const struct args *args, const char *word)
{
	for (size_t i = 0; i < ARRAY_SIZE(pointers); i++)
		if ((!pointers[i].path || streq(pointers[i].path, args->path)) &&
		    word_is_listed(word, pointers[i].words))
			return pointers[i].hint;
	return NULL;
}

static const char *guess(const char *word, const struct strlist *names)
{
	const char *nearest = nearest_word(word, strlist_vector(names));

	return nearest && !word_is_listed(nearest, never_guessed) ? nearest : NULL;
}

bool hint_help(const struct args *args, struct err *err)
{
	return err_hint(err, "see `%s --help`", args->path);
}

/* Words that esq does not know are often meant for the program that it runs. */
bool hint_stray_word(const struct args *args, struct err *err)
{
	if (!args->command->takes_rest)
		return hint_help(args, err);
	if (streq(args->command->name, "run") && command_child(args->root, "exec"))
		return err_hint(err, "the agent's arguments go after `--`; for a command in an "
				     "image, use `esq exec --image IMAGE -- COMMAND`");
	return err_hint(err, "%s; see `%s --help`", stray_hint, args->path);
}

bool hint_unknown_command(const struct args *args, const char *name, struct err *err)
{
	AUTO(strlist_release) struct strlist names = { 0 };
	const char *pointer = find_pointer(args, name);

	for (const struct command *const *other = args->command->subcommands; *other; other++)
		strlist_add_all(&names, STRINGS((*other)->name, (*other)->alias));

	const char *nearest = guess(name, &names);

	if (pointer)
		return err_hint(err, "%s", pointer);
	if (nearest)
		return err_hint(err, "did you mean `%s %s`?", args->path, nearest);

	/* The Python server has no commands, and takes its mounts as operands. */
	if (args->command == args->root && (strpbrk(name, "/=") || path_is_directory(name)))
		return err_hint(err, "to serve a VM that mounts it, run `esq serve %s`", name);
	return hint_help(args, err);
}

static void list_options(const struct command *command, struct strlist *names)
{
	size_t count;
	AUTO(free) struct given_opt *options = command_options(command, &count);

	for (size_t i = 0; i < count; i++)
		strlist_add(names, options[i].opt->name);
}

/* The commands below parent that have the option. */
static void list_takers(const struct command *parent, const char *path, const char *option,
			struct strlist *takers)
{
	for (const struct command *const *child = parent->subcommands; child && *child; child++) {
		AUTO(free) char *own = xasprintf("%s %s", path, (*child)->name);
		AUTO(strlist_release) struct strlist names = { 0 };

		list_options(*child, &names);
		if (strlist_contains(&names, option))
			strlist_printf(takers, "`%s`", own);
		list_takers(*child, own, option, takers);
	}
}

static bool hint_takers(const struct args *args, const char *option, struct strlist *takers,
			bool may_be_stray, struct err *err)
{
	if (args->command == args->root && strlist_contains(takers, "`esq serve`"))
		return err_hint(err,
				"a command comes first; the Python server's is "
				"`esq serve --%s ...`",
				option);

	bool has_more = takers->count > MAX_TAKERS_SHOWN;

	while (takers->count > MAX_TAKERS_SHOWN)
		strlist_remove(takers, takers->count - 1);

	AUTO(free) char *list = strlist_join(takers, ", ");

	return err_hint(err, "--%s is an option of %s%s%s%s", option, list,
			has_more ? " and others" : "", may_be_stray ? "; " : "",
			may_be_stray ? stray_hint : "");
}

bool hint_unknown_option(const struct args *args, const char *typed, bool may_be_stray,
			 struct err *err)
{
	AUTO(strlist_release) struct strlist names = { 0 };
	AUTO(strlist_release) struct strlist takers = { 0 };
	const char *pointer = find_pointer(args, typed), *name = typed + strspn(typed, "-");

	if (pointer)
		return err_hint(err, "%s", pointer);
	list_options(args->command, &names);
	if (skip_prefix(typed, "--"))
		list_takers(args->root, args->root->name, name, &takers);

	/* One or two letters are near to too much. */
	const char *nearest = strlen(name) > 2 ? guess(name, &names) : NULL;

	if (takers.count)
		return hint_takers(args, name, &takers, may_be_stray, err);
	if (nearest)
		return err_hint(err, "did you mean --%s?", nearest);
	return may_be_stray ? hint_stray_word(args, err) : hint_help(args, err);
}
