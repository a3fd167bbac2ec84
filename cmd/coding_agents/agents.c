#include "cmd/coding_agents/agents.h"

#include "image/store.h"
#include "util/files.h"
#include "util/text.h"

void launch_release(struct launch *launch)
{
	strlist_release(&launch->env);
	strlist_release(&launch->argv);
}

void launch_insert(struct launch *launch, size_t index, const char *const *words)
{
	AUTO(strlist_release) struct strlist old = launch->argv;

	launch->argv = (struct strlist){ 0 };
	for (size_t i = 0; i < index; i++)
		strlist_add(&launch->argv, old.items[i]);
	strlist_add_all(&launch->argv, words);
	strlist_add_all(&launch->argv, strlist_vector(&old) + index);
}

char *launch_file(const struct target *target, const char *extension, const struct buf *text,
		  struct err *err)
{
	AUTO(free) char *path = xasprintf("%s/connect-%.16s.%s", target->client->dir,
					  short_digest(text->data, text->len).text, extension);

	return write_file_atomic(path, text->data, text->len, 0600, err) ? take_ptr(&path) : NULL;
}

char *connect_dir(const char *purpose, const char *subject, struct err *err)
{
	AUTO(store_close) struct store store = { 0 };

	if (!store_open(&store, &(struct store_options){ 0 }, err))
		return NULL;

	AUTO(free) char *dir = xasprintf("%s/connect/%s-%.16s", store.state, purpose,
					 short_digest(subject, strlen(subject)).text);

	return make_dirs(dir, err) ? take_ptr(&dir) : NULL;
}
