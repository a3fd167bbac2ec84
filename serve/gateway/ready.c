#include "serve/gateway/ready.h"

#include <pthread.h>

#include "image/pin.h"
#include "sandbox/fork.h"
#include "sandbox/ready.h"
#include "serve/gateway/capacity.h"
#include "serve/gateway/gateway.h"
#include "serve/gateway/templates/builtin.h"
#include "serve/gateway/templates/source.h"
#include "util/stock.h"
#include "util/text.h"

#define HABITS_MAX 256

/* What Debian's profile does, without the profile itself, which may do anything. */
#define LOGIN_SHELL "[ \"$(id -u)\" ]; for file in /etc/profile /etc/profile.d/*; do : <$file; done"
#define INTERPRETER \
	"exec 3<>/dev/tcp/127.0.0.1/49999 && printf 'POST /rehearse HTTP/1.0\\r\\n\\r\\n' >&3 && " \
	"cat <&3"

/* Only the real program, since a wrapper such as pyenv's or mise's may do anything. */
#define START_IF_REAL \
	"start() { real=$(readlink -f \"$(command -v $1)\"); case $real in */$1*) " \
	"head -c 4 \"$real\" | grep -q ELF && \"$@\"; esac; }"

/* Each costs a sandbox memory, so it is rehearsed only for a template whose commands name it. */
static const struct {
	const char *word, *script;
} programs[] = {
	{ "python", "python3 -BS -c 'import site, json'" },
	{ "node", "node -e 0" },
};

struct ready_recipe {
	char *template_id, *image_id;
	char *home; /* of a build or a snapshot; NULL for an imported image, which has that id */
	char *tag;
	char *path; /* the template's PATH, or NULL */
	bool is_interpreter;
	struct sandbox_spec spec;
};

static struct stock *stock;
static struct ready_owner *held;
static char *held_key;

static pthread_mutex_t habits_lock = PTHREAD_MUTEX_INITIALIZER;
static struct strlist habits; /* a program's word and a template's id, the newest last */

static bool has_habit(const char *template_id, const char *word, bool adds)
{
	AUTO(free) char *habit = xasprintf("%s %s", word, template_id);

	pthread_mutex_lock(&habits_lock);

	bool known = strlist_contains(&habits, habit);

	if (adds && !known)
		strlist_add(&habits, habit);
	if (habits.count > HABITS_MAX)
		strlist_remove(&habits, 0);
	pthread_mutex_unlock(&habits_lock);
	return known;
}

void ready_note_command(const char *template_id, const char *const *argv)
{
	for (; *argv; argv++)
		for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
			if (strstr(*argv, programs[i].word))
				has_habit(template_id, programs[i].word, true);
}

/* NULL where the user's processes would run meanwhile, with no network. */
static char *write_rehearsal(const struct ready_recipe *recipe)
{
	struct buf script = { 0 };

	if (recipe->tag && !recipe->is_interpreter)
		return NULL;
	buf_add_str(&script, LOGIN_SHELL "\n" START_IF_REAL "\n");
	if (recipe->is_interpreter)
		buf_add_str(&script, INTERPRETER "\n");
	if (recipe->path) {
		buf_add_str(&script, "PATH=");
		text_add_shell_quoted(&script, recipe->path);
	}
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		if (has_habit(recipe->template_id, programs[i].word, false))
			buf_printf(&script, "\nstart %s", programs[i].script);
	return buf_detach(&script);
}

static bool fill(const char *home, const void *source, struct err *err)
{
	const struct ready_recipe *recipe = source;

	if (!capacity_check_disk(err))
		return false;
	if (recipe->tag)
		return copy_checkpoint(recipe->home, recipe->tag, home, err);

	AUTO(free) char *from = recipe->home ? pinned_image_dir(recipe->home) : NULL;
	AUTO(free) char *to = pinned_image_dir(home);
	AUTO(image_close) struct image *image =
		from ? pin_open(from, err) : template_image_open(recipe->template_id, err);

	if (image && !streq(image->id, recipe->image_id))
		return err_set(err, ERR_FAILED, "the name now means another image");
	return image && pin_create(image, to, err);
}

static void *make(const void *source)
{
	const struct ready_recipe *recipe = source;
	AUTO(free) char *rehearsal = write_rehearsal(recipe);
	AUTO(free) char *purpose = xasprintf("the template %s", recipe->template_id);
	const struct start_options options = { .checkpoint = recipe->tag, .rehearsal = rehearsal };

	return ready_owner_make(&recipe->spec, options, purpose, fill, recipe);
}

static void free_recipe(void *source)
{
	struct ready_recipe *recipe = source;

	free(recipe->template_id);
	free(recipe->image_id);
	free(recipe->home);
	free(recipe->tag);
	free(recipe->path);
	spec_release(&recipe->spec);
	free(recipe);
}

void ready_open(void)
{
	static const struct stock_maker maker = { make, ready_owner_drop, free_recipe,
						  READY_TEMPLATES_MAX };

	ready_sweep();
	stock = stock_new(&maker);
}

void ready_close(void)
{
	stock_free(take_ptr(&stock));
	ready_sweep();
}

/* It goes with the template, or is replaced when an image is imported anew. */
static const char *source_of(const struct template *template)
{
	const struct template_source *source = template->source;

	return source->home ? source->home : source->image->layers.items[0];
}

static char *key_of(const struct template *template, const char *tag,
		    const struct sandbox_spec *spec)
{
	return xasprintf("%s %s %s %lld %lld %lld", source_of(template),
			 template->source->image->id, tag ? tag : "", (long long)spec->machine.cpus,
			 (long long)spec->machine.memory_mib, (long long)spec->machine.disk_mib);
}

bool ready_start(const struct template *template, const char *tag, const char *name,
		 const struct sandbox_spec *spec)
{
	AUTO(free) char *key = key_of(template, tag, spec);
	AUTO(ready_owner_free) struct ready_owner *ready =
		held && streq(key, held_key) ? take_ptr(&held) : stock_take(stock, key, false);

	ready_let_go();
	return ready_owner_become(ready, name, spec);
}

static struct ready_recipe *recipe_of(const struct template *template, const char *tag,
				      const struct sandbox_spec *spec)
{
	struct ready_recipe *recipe = xcalloc(1, sizeof(*recipe));

	recipe->template_id = xstrdup(template->id);
	recipe->image_id = xstrdup(template->source->image->id);
	spec_set_text(&recipe->home, template->source->home);
	spec_set_text(&recipe->tag, tag);
	spec_set_text(&recipe->path, strlist_get_env(&template->env, "PATH"));
	recipe->is_interpreter = streq(template->id, INTERPRETER_TEMPLATE);
	recipe->spec = ready_spec_of(spec);
	return recipe;
}

void ready_want(const struct template *template, const char *tag, const struct sandbox_spec *spec)
{
	AUTO(free) char *key = key_of(template, tag, spec);

	if (gateway.limits.ready)
		stock_want(stock, key, source_of(template), (size_t)gateway.limits.ready,
			   recipe_of(template, tag, spec));
}

void ready_hold(const struct template *template, const char *tag, const struct sandbox_spec *spec)
{
	struct ready_recipe *recipe = recipe_of(template, tag, spec);

	held_key = key_of(template, tag, spec);
	held = make(recipe);
	free_recipe(recipe);
}

void ready_let_go(void)
{
	if (held)
		ready_owner_free(take_ptr(&held));
}
