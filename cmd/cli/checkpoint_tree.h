/* Drawing a sandbox's checkpoints. */
#ifndef ESQ_CMD_CLI_CHECKPOINT_TREE_H
#define ESQ_CMD_CLI_CHECKPOINT_TREE_H

#include "util/json.h"

/* Takes what checkpoint_list gives. */
void print_checkpoint_tree(const cJSON *list);

#endif
