#include "cmd/options/rules.h"

#include "util/report.h"
#include "util/text.h"

/* Lists of options have spaces between their names. */
static const struct rule {
	const char *path; /* of the command; NULL for any */
	const char *with; /* the option that brings the rule in; NULL if it always holds */
	const char *refused;
	const char *only; /* in place of refused: all but these, and any operand */
	const char *hint;
} rules[] = {
	{ "esq serve", "write-setup", .only = "port codex-pty",
	  .hint = "it only writes files; give the rest to the `esq serve` that it prints" },
	{ "esq help", "man-pages", .only = "", .hint = "it writes the pages of all commands" },
	{ "esq completion", "names", .only = "", .hint = "put the typed words after `--`" },
	{ "esq ls", "running", "all" },
	{ "esq ls", "quiet", "json" },
	{ "esq ls", "servers", "all quiet",
	  .hint = "a server has no name, and is gone once it stops" },
	{ "esq exec", "detach", "diff",
	  .hint = "--detach does not wait for the changes; run `esq diff` once they are made" },
	{ "esq exec", "json", "diff", .hint = "use a named sandbox, and then `esq diff --json`" },
	{ "esq exec", "interactive", "no-stdin" },
	{ "esq apply", "commits", "with-commits dry-run no-merge show-ignored" },
	{ "esq apply", "undo", "with-commits dry-run no-merge show-ignored" },
	{ "esq apply", "redo", "with-commits dry-run no-merge show-ignored" },
	{ "esq apply", "with-commits", "dry-run",
	  .hint = "to look first, run `esq apply --dry-run` and `esq apply --commits`" },
	{ "esq exec", "cwd", "workdir" },
	{ "esq run", "no-attach", "rm interactive tty" },
	{ "esq ls", "ready", "all label quiet servers running" },
	{ "esq run", "rm", "keep-running stop-on-exit write-config" },
	{ "esq desktop click", "count", "double" },
	{ "esq network forward", "close", "detach json",
	  .hint = "--close returns at once; `esq network status --json` lists what is left" },
	{ "esq image import", NULL, "disk-size display enable-display",
	  .hint = "give it to the command that starts a VM of the image" },
	{ "esq image build", NULL, "display enable-display",
	  .hint = "give it to the command that starts a VM of the image" },
	{ "esq image build", "containerfile", "dockerfile" },
	{ "esq image build", "rootfs-size-mb", "disk-size" },
	{ "esq gateway", "kubernetes", "max-sandboxes max-stored total-memory",
	  .hint = "give the namespace a ResourceQuota instead" },
	{ "esq gateway", "kubernetes", "detach base-image accel upstream-proxy upstream-ca" },
	{ "esq gateway forward", "stop", "namespace", .hint = "only one port is forwarded" },
	{ NULL, "root", "run-user" },
};

/* A second one looks as if it added to the first, but would take its place. */
static const char given_once[] =
	"spec run proxy-config mirror-key upstream-ca project-path save config "
	"extension containerfile dockerfile base-containerfile "
	"agent-containerfile";

static const struct {
	const char *path, *option;
	const char *other, *hint;
} needs[] = {
	{ NULL, "cow-owner", "mount-cow", "other mounts have no owners; leave it out" },
	{ "esq image prepare", "allow", "run",
	  "it is for that script alone; give it to the command that starts a VM" },
};

static bool is_other(const struct given_opt *given, const char *names)
{
	return given->group != &common_option_group && !word_is_listed(given->opt->name, names);
}

static bool refuse(const struct args *args, const struct rule *rule, const char *dashes,
		   const char *word, struct err *err)
{
	if (rule->with)
		err_set(err, ERR_USAGE, "%s%s has no effect with --%s", dashes, word, rule->with);
	else
		err_set(err, ERR_USAGE, "%s%s has no effect on `%s`", dashes, word, args->path);
	return err_hint(err, "%s", rule->hint ? rule->hint : "leave out one or the other");
}

static bool check_rule(const struct args *args, const struct rule *rule, struct err *err)
{
	if ((rule->path && !streq(rule->path, args->path)) ||
	    (rule->with && !args_flag(args, rule->with)))
		return true;
	for (size_t i = 0; i < args->given_count; i++) {
		const char *name = args->given[i].opt->name;

		if (rule->only ? is_other(&args->given[i], rule->only) && !streq(name, rule->with)
			       : word_is_listed(name, rule->refused))
			return refuse(args, rule, "--", name, err);
	}
	return !rule->only || !args->operand_count ||
	       refuse(args, rule, "", args->operands[0], err);
}

static bool check_repeats(const struct args *args, struct err *err)
{
	for (size_t i = 0; i < args->given_count; i++) {
		const struct given_opt *given = &args->given[i];
		const char *last = args_value(args, given->opt->name);

		if (!last || !word_is_listed(given->opt->name, given_once) ||
		    streq(given->value, last))
			continue;
		err_set(err, ERR_USAGE, "--%s takes one %s, and was given '%s' and '%s'",
			given->opt->name, given->opt->value, given->value, last);
		return err_hint(err, "leave out one of them");
	}
	return true;
}

bool check_option_rules(const struct args *args, struct err *err)
{
	const char *config = args_value(args, "config");

	if (args->command != args->root && args_flag(args, "version")) {
		err_set(err, ERR_USAGE, "--version takes no command");
		return err_hint(err, "run `esq --version`");
	}
	if (config && access(config, F_OK) < 0)
		return err_set(err, ERR_USAGE, "--config: there is no file %s", config);
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		if (!check_rule(args, &rules[i], err))
			return false;
	return check_repeats(args, err);
}

static bool has_any(const struct args *args, const char *names)
{
	for (size_t i = 0; i < args->given_count; i++)
		if (word_is_listed(args->given[i].opt->name, names))
			return true;
	return false;
}

/* Installing counts too, and a server that is given no image installs some packages. */
static bool may_use_proxy(const char *command, const struct args *all)
{
	return has_any(all, "allow proxy proxy-config agent packages run") ||
	       streq(command, "build") ||
	       (word_is_listed(command, "serve mcp connect") && !args_flag(all, "image"));
}

bool check_option_needs(const struct args *typed, const struct args *all, struct err *err)
{
	if (!may_use_proxy(typed->command->name, all))
		warn_of_options(typed, "upstream-proxy upstream-ca",
				"nothing goes out through esq's proxy without --allow or a policy");
	/* The others' patterns hold for a later `esq mount`. */
	if (streq(typed->path, "esq exec") && !has_any(all, "mount mount-rw mount-ro mount-cow"))
		warn_of_options(typed, "hide guest-only preserve-paths", "nothing is mounted");
	for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
		if ((needs[i].path && !streq(needs[i].path, typed->path)) ||
		    !args_flag(typed, needs[i].option) || args_flag(all, needs[i].other))
			continue;
		err_set(err, ERR_USAGE, "--%s has no effect without --%s", needs[i].option,
			needs[i].other);
		return err_hint(err, "%s", needs[i].hint);
	}
	return true;
}

static void warn(const struct args *args, const char *names, bool others, const char *why)
{
	for (size_t i = 0; i < args->given_count; i++) {
		const struct given_opt *given = &args->given[i];

		if (others ? is_other(given, names) : word_is_listed(given->opt->name, names))
			report_warning("--%s has no effect: %s", given->opt->name, why);
	}
}

void warn_of_options(const struct args *args, const char *names, const char *why)
{
	warn(args, names, false, why);
}

void warn_of_other_options(const struct args *args, const char *names, const char *why)
{
	warn(args, names, true, why);
}

struct args without_other_options(const struct args *args, const char *names)
{
	struct args kept = *args;

	kept.given = xcalloc(args->given_count + 1, sizeof(*kept.given));
	kept.given_count = 0;
	for (size_t i = 0; i < args->given_count; i++)
		if (!is_other(&args->given[i], names))
			kept.given[kept.given_count++] = args->given[i];
	return kept;
}
