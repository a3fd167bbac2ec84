#include "sandbox/kept_spec.h"

#include "image/store.h"
#include "sandbox/spec_file.h"
#include "util/files.h"

#define FOLDER "gateway/specs"

static char *path_of(const char *name)
{
	AUTO(free) char *dir = store_state_path(FOLDER, &(struct err){ 0 });

	return dir ? path_join(dir, name) : NULL;
}

bool kept_spec_write(const struct sandbox_spec *spec, const char *name, struct err *err)
{
	AUTO(free) char *dir = store_state_path(FOLDER, err);

	return dir && make_dirs(dir, err) && spec_write_as(spec, dir, name, err);
}

bool kept_spec_read(struct sandbox_spec *spec, const char *name, struct err *err)
{
	AUTO(free) char *dir = store_state_path(FOLDER, err);

	return dir && spec_read_as(spec, dir, name, err);
}

void kept_spec_remove(const char *name)
{
	AUTO(free) char *path = path_of(name);

	if (path)
		unlink(path);
}

bool kept_spec_restore(const char *name, const char *home, struct err *err)
{
	AUTO(free) char *path = path_of(name);
	AUTO(spec_release) struct sandbox_spec spec = { 0 };

	return !path || !path_exists(path) ||
	       (kept_spec_read(&spec, name, err) && spec_write_as(&spec, home, SPEC_FILE, err));
}
