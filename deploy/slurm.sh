#!/bin/bash
# Run one nextshot command on a Dask cluster that lasts as long as the job:
#   sbatch deploy/slurm.sh train ARCHIVE MODEL
# Every node needs nextshot with its dask extra, and the same files at the same paths.
#SBATCH --job-name=nextshot
#SBATCH --ntasks=8
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=4G
#SBATCH --time=02:00:00
set -euo pipefail

keys=$(mktemp -d "$PWD/.dask-XXXXXX")
stop() {  # the workers first, which would complain of a lost scheduler
    for job in $(jobs -p | tac); do kill "$job" && wait "$job" || true; done
    rm -rf "$keys"
}
trap stop EXIT

# A Dask scheduler runs any code that it is sent, so admit only holders of this job's key.
openssl req -x509 -newkey rsa:3072 -nodes -days 30 -subj /CN=nextshot \
    -keyout "$keys/key.pem" -out "$keys/certificate.pem" 2>/dev/null
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE="$keys/certificate.pem"
for role in CLIENT SCHEDULER WORKER; do
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$keys/certificate.pem"
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$keys/key.pem"
done
export OMP_NUM_THREADS=1

scheduler="tls://$SLURMD_NODENAME:$((20000 + SLURM_JOB_ID % 10000))"
quiet=(--no-dashboard --dashboard-address 127.0.0.1:0)
dask scheduler --host "$scheduler" "${quiet[@]}" &
srun --ntasks="$SLURM_NTASKS" dask worker "$scheduler" --nthreads 1 "${quiet[@]}" &
python -c "import sys, distributed
distributed.Client(sys.argv[1], timeout=120).wait_for_workers(int(sys.argv[2]), timeout=600)" \
    "$scheduler" "$SLURM_NTASKS"

nextshot "$@" --scheduler "$scheduler"
