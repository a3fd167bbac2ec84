#include "serve/gateway/templates/recipe.h"

#include <limits.h>

#include "image/sha256.h"
#include "mux/files.h"
#include "serve/gateway/templates/guest_files.h"
#include "util/files.h"
#include "util/text.h"

#define WILDCARDS "*?["
#define RUN_AT_HOME "cd 2>/dev/null; exec /bin/bash -l -c \"$0\""

struct step {
	struct template_recipe *recipe;
	unsigned number;
	struct strlist args;
	const char *files_hash;
	struct upload_shape shape;
};

/* The planner gives back the text itself. With expands, it still fills in variables. */
static char *escaped(const char *text, bool expands)
{
	struct buf out = { 0 };

	for (; *text; text++) {
		if (strchr("\\\"' \t\r", *text) || (*text == '$' && !expands))
			buf_add_byte(&out, '\\');
		buf_add_byte(&out, (unsigned char)*text);
	}
	return buf_detach(&out);
}

/* Takes the text. */
static struct instruction *add(const struct step *step, enum instruction_kind kind,
			       const char *keyword, char *text)
{
	struct containerfile *file = &step->recipe->file;

	file->instructions =
		xreallocarray(file->instructions, file->count + 1, sizeof(*file->instructions));
	file->instructions[file->count] = (struct instruction){
		kind, keyword, RECIPE_FILE, step->number, '\\', .text = text,
	};
	return &file->instructions[file->count++];
}

static void become(const struct step *step, const char *user)
{
	add(step, INSTRUCTION_USER, "USER", escaped(user, false));
}

static void run_as(const struct step *step, const char *user, const char *shown,
		   const char *const *argv)
{
	become(step, user);
	strlist_add_all(&add(step, INSTRUCTION_RUN, "RUN", xstrdup(shown))->items, argv);
}

static bool add_run(const struct step *step, struct err *err)
{
	char *const *args = step->args.items;
	const char *user = args[1] && *args[1] ? args[1] : step->recipe->user;

	(void)err;
	run_as(step, user, args[0],
	       step->recipe->workdir ? STRINGS("/bin/bash", "-l", "-c", args[0])
				     : STRINGS("/bin/sh", "-c", RUN_AT_HOME, args[0]));
	return true;
}

/* With no directory, a relative path starts where a user's home usually is. */
static char *absolute(const struct template_recipe *recipe, const char *path)
{
	int len = (int)strcspn(recipe->user, ":");

	if (*path == '/')
		return xstrdup(path);
	if (recipe->workdir)
		return xasprintf("%s/%s", recipe->workdir, path);
	if (streq(recipe->user, "root"))
		return xasprintf("/root/%s", path);
	return xasprintf("/home/%.*s/%s", len, recipe->user, path);
}

static bool add_workdir(const struct step *step, struct err *err)
{
	struct template_recipe *recipe = step->recipe;
	AUTO(free) char *path = absolute(recipe, step->args.items[0]);

	if (strlen(path) >= GUEST_PATH_MAX)
		return err_set(err, ERR_INVALID, "its path is too long");
	free(recipe->workdir);
	recipe->workdir = path_collapse(path);
	become(step, recipe->user);
	add(step, INSTRUCTION_WORKDIR, "WORKDIR", escaped(recipe->workdir, false));
	return true;
}

static bool add_user(const struct step *step, struct err *err)
{
	const char *user = step->args.items[0];
	AUTO(free) char *name = xstrndup(user, strcspn(user, ":"));
	static const char allowed[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:-";

	if (!*name || strchr(".-", *name) || user[strspn(user, allowed)] || strlen(user) > 65)
		return err_set(err, ERR_INVALID, "'%.70s' cannot be a user's name", user);
	if (!streq(name, "root") && !streq(user, step->recipe->user) &&
	    name[strspn(name, "0123456789")])
		run_as(step, "root", "(add the user)",
		       STRINGS("/bin/sh", "-ec", guest_add_user_sh, "sh", name));
	free(step->recipe->user);
	step->recipe->user = xstrdup(user);
	return true;
}

static bool add_env(const struct step *step, struct err *err)
{
	AUTO(strlist_release) struct strlist words = { 0 };

	if (step->args.count % 2)
		return err_set(err, ERR_INVALID, "its last variable has no value");
	for (char *const *pair = step->args.items; *pair; pair += 2) {
		if (!*pair[0] || strpbrk(pair[0], "= \t\r\n"))
			return err_set(err, ERR_INVALID, "'%.60s' cannot be a variable's name",
				       pair[0]);

		AUTO(free) char *name = escaped(pair[0], false);
		AUTO(free) char *value = escaped(pair[1], true);

		strlist_printf(&words, "%s=%s", name, value);
	}
	add(step, INSTRUCTION_ENV, "ENV", strlist_join(&words, " "));
	return true;
}

/* The SDK has uploaded only what matches, so all below the pattern's plain start is meant. */
static char *copy_source(const struct step *step)
{
	AUTO(free) char *rooted = xasprintf("/%s", step->args.items[0]);
	AUTO(free) char *start = path_collapse(rooted);
	char *wildcard = strpbrk(start, step->shape.has_braces ? WILDCARDS : WILDCARDS "{");

	if (wildcard) {
		*wildcard = '\0';
		*strrchr(start, '/') = '\0';
	}
	return xasprintf("/%u%s%s", step->number, start,
			 wildcard && step->shape.is_lone_file ? "/*" : "");
}

static bool add_copy(const struct step *step, struct err *err)
{
	const struct strlist *args = &step->args;
	const char *owner =
		args->count > 2 && *args->items[2] ? args->items[2] : step->recipe->user;
	AUTO(free) char *source = copy_source(step);
	AUTO(free) char *target = absolute(step->recipe, args->items[1]);
	AUTO(free) char *chown = escaped(owner, false);
	AUTO(free) char *chmod = escaped(args->count > 3 ? args->items[3] : "", false);

	if (!step->files_hash || !sha256_is_valid(step->files_hash))
		return err_set(err, ERR_INVALID, "\"filesHash\" must be 64 lower-case hex digits");

	struct instruction *copy = add(step, INSTRUCTION_COPY, "COPY",
				       xasprintf("%s %s", args->items[0], args->items[1]));

	strlist_add_owned(&copy->items, escaped(source, false));
	strlist_add_owned(&copy->items, escaped(target, false));
	strlist_printf(&copy->flags, "chown=%s", chown);
	strlist_printf(&copy->flags, "chmod=%s", chmod);
	return true;
}

static const struct step_type {
	const char *name;
	size_t min_args, max_args;
	bool (*add)(const struct step *step, struct err *err);
} step_types[] = {
	{ "RUN", 1, 2, add_run },         { "COPY", 2, 4, add_copy }, { "ENV", 2, 2000, add_env },
	{ "WORKDIR", 1, 1, add_workdir }, { "USER", 1, 1, add_user }, { 0 },
};

static bool add_step(struct step *step, const cJSON *object, struct err *err)
{
	const char *name = json_string(json_get(object, "type"));
	const struct step_type *type = step_types;

	while (type->name && !(name && streq(type->name, name)))
		type++;
	if (!type->name)
		return err_set(err, ERR_INVALID,
			       "its type must be RUN, COPY, ENV, WORKDIR or USER");
	if (!json_strings(json_get(object, "args"), &step->args) ||
	    step->args.count < type->min_args || step->args.count > type->max_args)
		return err_set(err, ERR_INVALID, "%s takes from %zu to %zu strings as its args",
			       name, type->min_args, type->max_args);
	for (size_t i = 0; i < step->args.count; i++)
		if (strlen(step->args.items[i]) > TEMPLATE_WORD_MAX)
			return err_set(err, ERR_INVALID, "one of its args has more than %s",
				       format_size(TEMPLATE_WORD_MAX).text);
	if (cJSON_IsTrue(json_get(object, "force")) && !step->recipe->first_forced)
		step->recipe->first_forced = step->number;
	step->files_hash = json_string(json_get(object, "filesHash"));
	return type->add(step, err);
}

void template_recipe_begin(struct template_recipe *recipe, const char *user, const char *workdir)
{
	const struct step base = { recipe };
	AUTO(free) char *script =
		xasprintf("%s%s%s", guest_packages_sh, guest_add_user_sh, guest_provision_sh);

	recipe->user = xstrdup(user ? user : TEMPLATE_USER);
	recipe->workdir = workdir ? xstrdup(workdir) : NULL;
	add(&base, INSTRUCTION_ARG, "ARG", xstrdup("BASE_IMAGE"));
	add(&base, INSTRUCTION_FROM, "FROM", xstrdup("$BASE_IMAGE"));
	if (!user)
		run_as(&base, "root", "(add bash, sudo and the user)",
		       STRINGS("/bin/sh", "-ec", script, "sh", TEMPLATE_USER));
	if (workdir)
		add(&base, INSTRUCTION_WORKDIR, "WORKDIR", escaped(workdir, false));
}

bool template_recipe_add(struct template_recipe *recipe, const cJSON *steps,
			 const struct upload_shape *shapes, struct err *err)
{
	const cJSON *object;
	unsigned number = 0;

	if (steps && (!cJSON_IsArray(steps) || cJSON_GetArraySize(steps) > TEMPLATE_STEPS_MAX))
		return err_set(err, ERR_INVALID, "\"steps\" must be an array of up to %d steps",
			       TEMPLATE_STEPS_MAX);
	cJSON_ArrayForEach(object, steps) {
		struct step step = { recipe, number + 1,
				     .shape =
					     shapes ? shapes[number] : (struct upload_shape){ 0 } };
		bool added = add_step(&step, object, err);

		strlist_release(&step.args);
		if (!added)
			return err_wrap(err, RECIPE_FILE ":%u", step.number);
		number++;
	}
	return true;
}

void template_recipe_release(struct template_recipe *recipe)
{
	containerfile_release(&recipe->file);
	free(recipe->user);
	free(recipe->workdir);
}
