include: ../core
