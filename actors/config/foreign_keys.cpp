#include "actors/config/foreign_keys.h"

#include <array>

namespace sluice {
namespace {

// The first entry that matches counts.
constexpr auto kForeignKeys = std::to_array<ForeignKeys>({
    // These sections repeat the names of the policy's settings, and so come first.
    {"critic critic_warmup max_critic_ckpt_to_keep algorithm.gamma algorithm.lam", "",
     "Language models are trained without a critic"},
    {"sandbox_fusion", "", "Call the sandbox from a function in task.reward"},
    {"reward_model reward_manager reward_processing_classes", "",
     "A function in task.reward may load a reward model, or ask a judge"},
    {"actor_rollout_ref.ref", "",
     "The reference is the starting model, which the learner holds if train.kl_coef is set"},
    {"profiler global_profiler rollout.trace timeline_json_file", "",
     "`sluice run --trace` writes a timeline"},
    {"mtp", "", "There is no speculative decoding"},
    {"eval.data eval.dataset eval.files", "task.eval_data"},
    {"eval.steps eval.strategy", "eval.every"},
    {"eval.max_length eval.max_tokens eval.max_*_length", "eval.max_new_tokens"},
    {"eval.*batch_size", "", "Sluice sizes an evaluation's batches itself"},
    {"teacher.temperature teacher.beta teacher.top_? lmbda seq_kd", "",
     "Distillation minimises the reverse KL on the student's samples, with the weight "
     "teacher.coef"},
    {"sampling.max_length", "sampling.max_new_tokens", "It leaves the prompt out"},
    {"val_kwargs.n num_generations_eval eval.n eval.num_generations", "eval.samples"},
    {"val_kwargs.temperature val_kwargs.do_sample eval.do_sample", "eval.temperature",
     "0 is greedy"},
    {"val_kwargs.top_p", "eval.top_p"},
    {"val_kwargs.top_k", "eval.top_k", "0 sets no limit"},

    // The trial and the model.
    {"project_name project", "experiment"},
    {"experiment_name run_name", "trial"},
    {"data.seed data_seed data_loader_seed fsdp_config.seed", "seed"},
    {"output_dir default_local_dir default_hdfs_dir", "",
     "A trial's folder is $SLUICE_RUNS/EXPERIMENT/TRIAL"},
    {"resume_from_checkpoint resume_mode resume_from_path ignore_data_skip", "",
     "Use `sluice resume`, or `sluice run --resume`"},
    {"model_name_or_path actor_rollout_ref.model.path model.name", "model.path"},
    {"lora_adapter_path", "model.path", "It may name an adapter's folder"},
    {"bf16 bf16_full_eval torch_dtype model_dtype rollout.dtype fsdp_config.dtype", "model.dtype"},
    {"fp16 fp16_full_eval", "", "Set model.dtype to bfloat16 or float32"},
    {"lora_r use_peft peft_config.r model.lora_rank", "model.lora_rank"},
    {"model.lora_alpha peft_config.lora_alpha", "model.lora_alpha"},
    {"target_modules lora_target_modules", "model.lora_targets"},
    {"lora_dropout lora_task_type lora_target_parameters lora_modules_to_save "
     "exclude_modules use_rslora use_dora peft_config",
     "", "LoRA has model.lora_rank, model.lora_alpha and model.lora_targets"},
    {"load_in_?bit bnb_4bit_* use_bnb_nested_quant quantization quantization_config*", "",
     "Weights are never quantized. learner.offload, learner.shard and model.lora_rank save "
     "memory"},
    {"trust_remote_code external_lib", "", "Only Sluice's own model families can be trained"},
    {"model_revision teacher_model_revision *model_init_kwargs override_config "
     "hf_config_path tokenizer_path data.tokenizer chat_template_path custom_chat_template "
     "eos_token pad_token",
     "", "Save the model and its tokenizer to a folder as you want them, and name that folder"},
    {"image_* video_key return_multi_modal_inputs freeze_vision_tower log_multimodal", "",
     "Prompts and completions are text only"},
    {"teacher_model_name_or_path teacher_model", "teacher.path"},

    // The task.
    {"dataset dataset_name train_dataset train_files", "task.data"},
    {"dataset_config dataset_config_name", "task.data_config"},
    {"dataset_train_split", "task.data_split"},
    {"train_max_samples", "task.data_split", "Write it as train[:1000]"},
    {"eval_dataset val_files", "task.eval_data"},
    {"dataset_test_split", "task.eval_split"},
    {"val_max_samples", "task.eval_split", "Write it as test[:1000]"},
    {"prompt_key", "task.prompt_field"},
    {"shuffle_dataset data.shuffle", "task.shuffle"},
    {"max_prompt_length rollout.prompt_length", "task.max_prompt_tokens"},
    {"max_length", "task.max_prompt_tokens", "In SFT, it limits a whole example"},
    {"filter_overlong_prompts data.truncation truncation_mode", "task.long_prompts",
     "A long prompt is refused or skipped, and never cut"},
    {"apply_chat_template_kwargs", "task.chat_template_kwargs"},
    {"reward_funcs custom_reward_function", "task.reward", "Write it as file.py:function"},
    {"reward_weights", "task.reward", "Write each reward as {function: ..., weight: ...}"},
    {"reward_fn_key", "task.data", "Each data set of a list may have its own reward"},
    {"environment_factory interaction_config_path", "task.environment"},
    {"tool_config_path multi_turn.enable", "task.tools"},
    {"rollout_func rollout.agent", "task.agent"},
    {"max_assistant_turns max_user_turns max_tool_calling_iterations", "task.max_turns"},
    {"completion_only_loss assistant_only_loss dataset_text_field", "",
     "SFT always trains on the completion, or on the assistant's turns"},

    // Sampling.
    {"num_generations n_samples rollout.n rollout_n", "sampling.group_size"},
    {"max_completion_length max_response_length response_length max_tokens",
     "sampling.max_new_tokens"},
    {"temperature", "sampling.temperature"},
    {"top_p", "sampling.top_p"},
    {"top_k", "sampling.top_k", "0 sets no limit"},
    {"rollout.ignore_eos", "sampling.ignore_eos"},
    {"stop_strings stop_sequences", "sampling.stop"},
    {"min_p repetition_penalty presence_penalty frequency_penalty generation_kwargs "
     "do_sample vllm_structured_outputs_regex",
     "", "sampling.temperature, sampling.top_p and sampling.top_k shape the distribution"},

    // The objective.
    {"rollout_is_threshold vllm_importance_sampling_cap vllm_importance_sampling_clip_max",
     "train.max_importance", "A token over it is dropped, and not clipped"},
    {"rollout_correction vllm_importance_sampling_* calculate_log_probs", "",
     "Each token is always weighted by its importance, up to train.max_importance"},
    {"loss_type loss_mode adv_estimator", "train.algorithm",
     "The values differ, and docs/objectives.md has their formulas"},
    {"scale_rewards norm_adv_by_std_in_grpo", "train.advantage"},
    {"importance_sampling_level", "train.ratio"},
    {"loss_agg_mode", "train.normalization"},
    {"epsilon clip_ratio clip_ratio_low clip_range", "train.clip_low",
     "train.clip_high is the upper bound"},
    {"epsilon_high clip_ratio_high", "train.clip_high"},
    {"filter_groups", "train.replace_uniform_groups"},
    {"overlong_buffer", "train.overlong_tokens"},
    {"beta kl_loss_coef use_kl_loss", "train.kl_coef"},
    {"use_kl_in_reward kl_ctrl kl_penalty kl_loss_type use_bias_correction_kl sync_ref_model"
     " ref_model_*",
     "",
     "train.kl_coef adds the k3 estimate of the KL divergence from the starting model to the"
     " loss"},
    {"entropy_coeff ent_coef", "train.entropy_coef"},
    {"use_adaptive_entropy entropy_coef_* entropy_target top_entropy_quantile", "",
     "train.entropy_coef is a fixed bonus on every token"},
    {"mask_truncated_completions", "train.mask_truncated"},
    {"router_replay use_rollout_routing_replay enable_rollout_routing_replay",
     "train.replay_routing"},
    {"delta clip_ratio_c sapo_* tau_pos tau_neg vespo_* policy_loss *pf_ppo "
     "off_policy_mask_threshold multi_objective_aggregation router_aux_loss_coef "
     "label_smoothing_factor neftune_noise_alpha loss_scale_factor",
     "", "train.algorithm chooses among Sluice's objectives"},

    // The optimizer and the batches.
    {"learning_rate optim.lr", "train.lr"},
    {"lr_scheduler_type warmup_style", "train.schedule"},
    {"lr_warmup_steps lr_warmup_steps_ratio warmup_ratio", "train.warmup_steps", "It counts steps"},
    {"lr_scheduler_kwargs optim.min_lr_ratio", "train.min_lr_ratio"},
    {"optim.weight_decay", "train.weight_decay"},
    {"optim.betas", "train.adam_beta1", "The other is train.adam_beta2"},
    {"optim.eps", "train.adam_epsilon"},
    {"grad_clip clip_grad", "train.max_grad_norm"},
    {"max_steps total_training_steps", "train.steps"},
    {"num_train_epochs total_epochs", "train.epochs"},
    {"optim optim_args optim_target_modules", "", "The optimizer is always AdamW"},
    {"train_batch_size batch_size", "train.groups_per_step", "It counts prompts"},
    {"generation_batch_size gradient_accumulation_steps per_device_train_batch_size",
     "train.groups_per_step",
     "It counts the prompts of a whole step, on all GPUs. learner.micro_batch_tokens sizes "
     "each pass"},
    {"steps_per_generation", "train.minibatches",
     "Set it to steps_per_generation divided by gradient_accumulation_steps"},
    {"ppo_mini_batch_size", "train.minibatches",
     "Set it to train.groups_per_step divided by that size"},
    {"num_iterations ppo_epochs n_epochs", "train.passes"},
    {"full_determinism", "train.reproducible"},

    // Memory and placement.
    {"ppo_micro_batch_size* micro_batch_size ppo_max_token_len_per_gpu",
     "learner.micro_batch_tokens", "It counts tokens"},
    {"gradient_checkpointing* enable_gradient_checkpointing activation_checkpointing*",
     "learner.recompute"},
    {"optimizer_offload cpu_offload", "learner.offload"},
    {"activation_offloading enable_activation_offload", "learner.offload_inputs"},
    {"fsdp deepspeed zero_stage actor.strategy", "learner.shard", "It is true, false or auto"},
    {"n_gpus_per_node num_processes", "learner.count",
     "generation.count is the number of servers, and auto uses every GPU"},
    {"nnodes", "cluster.launcher", "docs/clusters.md explains how to add hosts"},
    {"use_cpu trainer.device", "learner.gpus", "Set it and generation.gpus to 0 for the CPU"},
    {"rollout.data_parallel_size", "generation.count"},
    {"*tensor_parallel_size tensor_model_parallel_size tp_size", "generation.tensor_parallel"},
    {"colocate hybrid_engine vllm_mode vllm_enable_sleep_mode free_cache_engine",
     "generation.take_turns"},
    {"interruptible partial_rollout", "generation.interrupt"},
    {"*gpu_memory_utilization", "generation.cache_tokens",
     "It counts tokens, and auto takes the memory that is left"},
    {"max_num_batched_tokens", "generation.token_budget"},
    {"use_vllm vllm_* rollout.name rollout.mode engine_kwargs use_transformers_* "
     "transformers_continuous_batching_config",
     "", "Sluice has its own generation servers, or uses those that generation.sglang names"},
    {"*sequence_parallel_size pipeline_model_parallel_size expert_parallel_size megatron "
     "parallelism_config",
     "",
     "There is no sequence, pipeline or expert parallelism. learner.shard divides the "
     "weights among the learners"},
    {"nccl_timeout ddp_timeout", "deadlines.broadcast"},
    {"max_restarts max_failures", "restarts.max"},

    // Evaluations, checkpoints and logs.
    {"eval_steps eval_strategy do_eval test_freq evaluation_interval", "eval.every"},
    {"eval_on_start val_before_train eval_delay", "",
     "With task.eval_data, the starting model is always evaluated"},
    {"val_only do_train do_predict", "", "`sluice eval` evaluates without training"},
    {"save_steps save_strategy save_freq", "checkpoint.every"},
    {"save_total_limit max_actor_ckpt_to_keep", "checkpoint.keep"},
    {"load_best_model_at_end metric_for_best_model greater_is_better", "checkpoint.keep_best",
     "`sluice export --step best` writes the best model"},
    {"report_to logger wandb_project", "log.wandb",
     "log.tensorboard and log.prometheus are the others"},
    {"rollout.prometheus", "log.prometheus"},
    {"push_to_hub hub_* log_completions_hub_repo", "", "Upload the trial's model/ folder yourself"},
    {"logging_* log_completions num_completions_to_print log_unique_prompts "
     "log_val_generations rollout_data_dir validation_data_dir calculate_entropy",
     "", "Every step's metrics are logged, and `sluice samples` shows completions"},

    // Control tasks.
    {"env env_id", "task.gymnasium"},
    {"n_envs num_envs num_envs_per_env_runner", "control.environments"},
    {"n_steps num_steps rollout_fragment_length", "control.steps"},
    {"net_arch fcnet_hiddens", "control.hidden", "control.layers is the number of layers"},
    {"vf_coef vf_loss_coeff", "control.value_coef"},

    // These tune another tool's machinery.
    {"packing* eval_packing padding_free pad_to_multiple_of use_remove_padding "
     "use_dynamic_bsz use_liger* liger_kernel_config use_fused_kernels *torch_compile* tf32 "
     "attn_implementation cache_implementation use_cache cast_lm_head_to_fp32 "
     "disable_dropout remove_unused_columns average_tokens_across_devices "
     "auto_find_batch_size per_device_eval_batch_size val_batch_size dataloader_* "
     "dataset_kwargs dataset_num_proc ddp_* fsdp_config ds3_gather_for_generation "
     "accelerator_config local_rank torch_empty_cache_steps",
     "", "Sluice takes care of this itself, so remove it"},

    // These are the rest of TRL's keys and of verl's sections.
    {"log_on_each_node log_level* include_num_input_tokens_seen include_for_metrics "
     "disable_tqdm trackio_* prediction_loss_only eval_do_concat_batches "
     "eval_use_gather_object eval_accumulation_steps batch_eval_metrics save_only_model "
     "save_on_each_node enable_jit_checkpoint restore_callback_states_from_checkpoint "
     "label_names train_sampling_strategy length_column_name debug skip_memory_metrics",
     ""},
    {"actor_rollout_ref algorithm.?* trainer.?* data.?* ray_kwargs transfer_queue", ""},
});

}  // namespace

std::span<const ForeignKeys> foreign_keys() { return kForeignKeys; }

}  // namespace sluice
