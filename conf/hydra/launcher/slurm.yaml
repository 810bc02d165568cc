# A Slurm job array, through submitit. Each job takes some of the tasks, under every variant.
_target_: evalkit.launchers.slurm.SlurmLauncher
partition: null
timeout_min: 60
cpus_per_task: 2
mem_gb: null
array_parallelism: 16
account: null
qos: null
constraint: null
setup: [] # shell lines to run before each job, such as `module load`
additional_parameters: {} # any other sbatch option
