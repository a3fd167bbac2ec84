#include "image/containerfile/plan.h"

#include <limits.h>
#include <string.h>
#include <strings.h>

#include "image/containerfile/words.h"
#include "util/files.h"
#include "util/text.h"

#define USUAL_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define BLANKS " \t\r"
#define MAX_VARIABLES 1000

struct planner {
	struct build_plan *plan;
	const struct strlist *given;
	struct strlist global_args, args, shell;
	struct strlist variables; /* the stage's ARGs, with the image's variables over them */
	char *base; /* NULL before the first FROM */
	char *stage, *user, *cwd;
};

static void planner_release(struct planner *planner)
{
	strlist_release(&planner->global_args);
	strlist_release(&planner->args);
	strlist_release(&planner->shell);
	strlist_release(&planner->variables);
	free(planner->base);
	free(planner->stage);
	free(planner->user);
	free(planner->cwd);
}
#define auto_planner_release planner_release

static void replace(char **field, char *value)
{
	free(*field);
	*field = value;
}

static size_t put_all(struct strlist *env, const struct strlist *assignments)
{
	size_t bytes = 0;

	for (size_t i = 0; i < assignments->count; i++) {
		strlist_put_env(env, assignments->items[i]);
		bytes += strlen(assignments->items[i]);
	}
	return bytes;
}

static bool gather_variables(struct planner *planner, struct err *err)
{
	struct strlist *variables = &planner->variables;

	strlist_release(variables);
	if (planner->base)
		strlist_add(variables, USUAL_PATH);
	size_t bytes = put_all(variables, planner->base ? &planner->args : &planner->global_args);

	bytes += planner->base ? put_all(variables, &planner->plan->env) : 0;
	return (bytes <= CONTAINERFILE_MAX_EXPANDED && variables->count <= MAX_VARIABLES) ||
	       err_set(err, ERR_INVALID, "there are more than %d variables, or %s of them",
		       MAX_VARIABLES, format_size(CONTAINERFILE_MAX_EXPANDED).text);
}

/* A stage that goes on from the one before it is just more steps. */
static bool plan_from(struct planner *planner, const struct instruction *from, struct err *err)
{
	AUTO(strlist_release) struct strlist words = { 0 };

	if (!containerfile_split(from->text, &planner->global_args, &words, err))
		return false;
	bool is_named = words.count == 3 && strcasecmp(words.items[1], "AS") == 0;

	if ((words.count != 1 && !is_named) || !*words.items[0])
		return err_set(err, ERR_INVALID, "write FROM IMAGE, or FROM IMAGE AS NAME");
	if (planner->base && (!planner->stage || strcasecmp(planner->stage, words.items[0]) != 0)) {
		err_set(err, ERR_INVALID, "a further FROM must name the stage just before it");
		return err_hint(err, "build several stages with Docker or Podman, and use "
				     "`esq image import` on the result");
	}
	if (!planner->base) {
		planner->base = xstrdup(words.items[0]);
		planner->user = xstrdup("root");
		planner->cwd = xstrdup("/");
		strlist_add_all(&planner->shell, STRINGS("/bin/sh", "-c"));
	}
	replace(&planner->stage, is_named ? xstrdup(words.items[2]) : NULL);
	return gather_variables(planner, err);
}

static bool split_variables(const struct planner *planner, const char *text, struct strlist *words,
			    struct err *err)
{
	if (!containerfile_split(text, &planner->variables, words, err))
		return false;
	for (size_t i = 0; i < words->count; i++)
		if (!strcspn(words->items[i], "="))
			return err_set(err, ERR_INVALID, "a variable needs a name");
	return words->count <= MAX_VARIABLES ||
	       err_set(err, ERR_INVALID, "there are more than %d variables", MAX_VARIABLES);
}

static bool plan_arg(struct planner *planner, const struct instruction *arg, struct err *err)
{
	AUTO(strlist_release) struct strlist words = { 0 };

	if (!split_variables(planner, arg->text, &words, err))
		return false;
	for (size_t i = 0; i < words.count; i++) {
		const char *equals = strchr(words.items[i], '=');
		char *name = xstrndup(words.items[i], strcspn(words.items[i], "="));
		const char *value = strlist_get_env(planner->given, name);

		strlist_add_owned(&planner->plan->declared, name);
		if (!value)
			value = equals ? equals + 1 : strlist_get_env(&planner->global_args, name);
		AUTO(free) char *assignment = value ? xasprintf("%s=%s", name, value) : NULL;

		if (assignment)
			strlist_put_env(planner->base ? &planner->args : &planner->global_args,
					assignment);
	}
	return gather_variables(planner, err);
}

/* In the older form, ENV NAME VALUE, the value is the rest of the line. */
static bool plan_env(struct planner *planner, const struct instruction *env, struct err *err)
{
	AUTO(strlist_release) struct strlist words = { 0 };
	size_t len = strcspn(env->text, BLANKS "=");
	const char *rest = env->text + len + strspn(env->text + len, BLANKS);

	if (*rest && env->text[len] != '=') {
		AUTO(free) char *value = containerfile_expand(rest, &planner->variables, err);

		if (!value)
			return false;
		strlist_printf(&words, "%.*s=%s", (int)len, env->text, value);
	} else if (!split_variables(planner, env->text, &words, err)) {
		return false;
	}
	for (size_t i = 0; i < words.count; i++)
		if (!strchr(words.items[i], '='))
			return err_set(err, ERR_INVALID, "write ENV NAME=VALUE, not '%.60s'",
				       words.items[i]);
	put_all(&planner->plan->env, &words);
	return gather_variables(planner, err);
}

static bool plan_user(struct planner *planner, const struct instruction *user, struct err *err)
{
	AUTO(free) char *group = containerfile_expand(user->text, &planner->variables, err);

	if (!group)
		return false;
	size_t len = strcspn(group, ":");

	replace(&planner->user, xstrndup(group, len));
	if (len && (!group[len] || streq(group + len + 1, planner->user)))
		return true;
	return err_set(err, ERR_INVALID, "USER takes a user, who runs with their own groups");
}

static struct build_step *add_step(struct planner *planner, const struct instruction *instruction)
{
	struct build_plan *plan = planner->plan;

	plan->steps = xreallocarray(plan->steps, plan->count + 1, sizeof(*plan->steps));
	plan->steps[plan->count] =
		(struct build_step){ instruction, xstrdup(planner->user), xstrdup(planner->cwd) };
	return &plan->steps[plan->count++];
}

static bool set_path(char **path, const char *cwd, const char *given, struct err *err)
{
	AUTO(free) char *joined = *given == '/' ? xstrdup(given) : xasprintf("%s/%s", cwd, given);

	replace(path, path_collapse(joined));
	return (*given && strlen(*path) < PATH_MAX) ||
	       err_set(err, ERR_INVALID, "its path is empty or too long");
}

static bool plan_workdir(struct planner *planner, const struct instruction *workdir,
			 struct err *err)
{
	AUTO(free) char *path = containerfile_expand(workdir->text, &planner->variables, err);

	return path && set_path(&planner->cwd, planner->cwd, path, err) &&
	       add_step(planner, workdir);
}

static bool plan_shell(struct planner *planner, const struct instruction *shell, struct err *err)
{
	(void)err;
	strlist_release(&planner->shell);
	strlist_add_all(&planner->shell, strlist_vector(&shell->items));
	return true;
}

static bool plan_run(struct planner *planner, const struct instruction *run, struct err *err)
{
	struct build_step *step = add_step(planner, run);

	(void)err;
	strlist_add_all(&step->env, strlist_vector(&planner->variables));
	strlist_add_all(&step->words,
			strlist_vector(run->items.count ? &run->items : &planner->shell));
	if (!run->items.count)
		strlist_add(&step->words, run->text);
	return true;
}

static bool read_paths(const struct planner *planner, const struct instruction *copy,
		       struct strlist *words, struct err *err)
{
	for (size_t i = 0; i < copy->items.count; i++) {
		char *word = containerfile_expand(copy->items.items[i], &planner->variables, err);

		if (!word)
			return false;
		strlist_add_owned(words, word);
		if (strlen(word) >= PATH_MAX)
			return err_set(err, ERR_INVALID, "a path is too long");
	}
	if (!copy->items.count && !containerfile_split(copy->text, &planner->variables, words, err))
		return false;
	return words->count >= 2 || err_set(err, ERR_INVALID, "write COPY SOURCE... DESTINATION");
}

static bool read_flag(const struct planner *planner, const char *text, char **value,
		      struct err *err)
{
	replace(value, containerfile_expand(text ? text : "", &planner->variables, err));
	return *value;
}

static bool plan_copy(struct planner *planner, const struct instruction *copy, struct err *err)
{
	struct build_step *step = add_step(planner, copy);

	if (!read_paths(planner, copy, &step->words, err) ||
	    !read_flag(planner, copy->chown, &step->user, err) ||
	    !read_flag(planner, copy->chmod, &step->mode, err))
		return false;
	AUTO(free) char *destination = xstrdup(step->words.items[step->words.count - 1]);

	strlist_remove(&step->words, step->words.count - 1);
	step->into_directory = !*path_name(destination) || streq(path_name(destination), ".");
	return set_path(&step->path, planner->cwd, destination, err);
}

static bool plan_instruction(struct planner *planner, const struct instruction *instruction,
			     struct err *err)
{
	static bool (*const plans[])(struct planner *, const struct instruction *, struct err *) = {
		[INSTRUCTION_FROM] = plan_from,       [INSTRUCTION_ARG] = plan_arg,
		[INSTRUCTION_ENV] = plan_env,         [INSTRUCTION_USER] = plan_user,
		[INSTRUCTION_WORKDIR] = plan_workdir, [INSTRUCTION_SHELL] = plan_shell,
		[INSTRUCTION_RUN] = plan_run,         [INSTRUCTION_COPY] = plan_copy,
	};

	if (!planner->base && instruction->kind > INSTRUCTION_ARG)
		return err_set(err, ERR_INVALID, "%s stands before FROM", instruction->keyword);
	return plans[instruction->kind](planner, instruction, err);
}

static bool plan_all(struct planner *planner, const struct containerfile *file, struct err *err)
{
	for (size_t i = 0; i < file->count; i++)
		if (!plan_instruction(planner, &file->instructions[i], err))
			return instruction_blame(&file->instructions[i], err);
	return planner->base || err_set(err, ERR_INVALID, "the Containerfile has no FROM");
}

char *build_plan_base(const struct containerfile *file, const struct strlist *given,
		      struct err *err)
{
	AUTO(build_plan_release) struct build_plan plan = { 0 };
	AUTO(planner_release) struct planner planner = { &plan, given };
	struct containerfile head = *file;

	for (size_t i = file->count; i--;)
		if (file->instructions[i].kind == INSTRUCTION_FROM)
			head.count = i + 1;
	return plan_all(&planner, &head, err) ? take_ptr(&planner.base) : NULL;
}

bool build_plan_make(struct build_plan *plan, const struct containerfile *file,
		     const struct strlist *given, const struct strlist *base_env, struct err *err)
{
	AUTO(planner_release) struct planner planner = { plan, given };

	put_all(&plan->env, base_env);
	return plan_all(&planner, file, err);
}

void build_plan_release(struct build_plan *plan)
{
	for (size_t i = 0; i < plan->count; i++) {
		struct build_step *step = &plan->steps[i];

		free(step->user);
		free(step->path);
		free(step->mode);
		strlist_release(&step->words);
		strlist_release(&step->env);
	}
	free(plan->steps);
	strlist_release(&plan->env);
	strlist_release(&plan->declared);
	*plan = (struct build_plan){ 0 };
}
